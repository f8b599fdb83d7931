package stackring

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// Labels are the keys and values that the sampler's owner gives a target, or a process gives itself.
// They never change, and can be compared. The zero value has none.
type Labels struct {
	packed    string // as in the stream: each key and each value ends with a zero byte
	isInvalid bool
}

// NewLabels copies pairs. A target is refused if a key is empty or holds "=", or any text holds a zero byte.
func NewLabels(pairs map[string]string) (l Labels) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		l.packed += key + "\x00" + pairs[key] + "\x00"
		l.isInvalid = l.isInvalid || key == "" || strings.Contains(key, "=") || strings.Contains(key+pairs[key], "\x00")
	}
	return l
}

// All yields each key and its value.
func (l Labels) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for list := l.packed; ; {
			key, rest, _ := strings.Cut(list, "\x00")
			value, rest, ended := strings.Cut(rest, "\x00")
			if key == "" || !ended || !yield(key, value) {
				return
			}
			list = rest
		}
	}
}

// Get gives the value of a key, or "".
func (l Labels) Get(wanted string) string {
	for key, value := range l.All() {
		if key == wanted {
			return value
		}
	}
	return ""
}
