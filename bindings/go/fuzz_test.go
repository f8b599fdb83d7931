package stackring

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

// seeds gives one stream of its own, and the conformance suite's if this is a checkout.
func seeds(t testing.TB) [][]byte {
	streams := [][]byte{captureOf(moduleRecord("m"), symbolRecord("f"), sampleRecord(1, SampleOpen, pairKey(1), 5))}
	paths, _ := filepath.Glob("../../tests/conformance/*.hex")
	for _, path := range paths {
		text, err := os.ReadFile(path)
		stream, hexErr := hex.DecodeString(string(regexp.MustCompile(`#.*|\s`).ReplaceAll(text, nil)))
		if err != nil || hexErr != nil {
			t.Fatal(path, err, hexErr)
		}
		streams = append(streams, stream)
	}
	return streams
}

// exercise reads a capture, after mending its checksums so that damage reaches the decoder.
func exercise(t *testing.T, capture []byte) {
	capture = bytes.Clone(capture)
	for rest := capture[min(len(capture), len(captureMagic)):]; len(rest) >= framingSize; {
		size, ok := recordSize(le.Uint32(rest))
		if !ok || size > len(rest) {
			break
		}
		seal(rest[:size])
		rest = rest[size:]
	}
	r, samples := NewReader(bytes.NewReader(capture)), uint64(0)
	for s, err := range r.Samples(context.Background()) {
		if stream := new(*StreamError); errors.As(err, stream) {
			break
		} else if err != nil {
			t.Fatalf("got %v from %x", err, capture)
		}
		samples++
		clone := s.Clone()
		s.TraceID()
		if !slices.Equal(slices.Collect(s.Locations()), slices.Collect(clone.Locations())) ||
			!maps.Equal(maps.Collect(s.Labels()), maps.Collect(clone.Labels())) {
			t.Fatalf("a clone differs in %x", capture)
		}
	}
	if samples != r.Totals().Delivered {
		t.Fatalf("%d of %d samples were yielded from %x", samples, r.Totals().Delivered, capture)
	}
}

func FuzzCapture(f *testing.F) {
	for _, stream := range seeds(f) {
		f.Add(stream)
	}
	f.Fuzz(exercise)
}

// Without -fuzz, FuzzCapture runs only its seeds.
func TestMutatedCaptures(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, stream := range seeds(t) {
		for range 300 {
			mutant := bytes.Clone(stream)
			for range 1 + random.IntN(4) {
				mutant[random.IntN(len(mutant))] = byte(random.IntN(256) >> random.IntN(8))
			}
			exercise(t, mutant)
		}
	}
}
