package stackring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func nextSample(t *testing.T, r *Reader) Sample {
	t.Helper()
	for sample, err := range r.Samples(context.Background()) {
		if err != nil {
			t.Fatal(err)
		}
		return sample
	}
	t.Fatal("the stream has no more samples")
	return Sample{}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantNextError(t *testing.T, ctx context.Context, r *Reader, want error) {
	t.Helper()
	_, err := r.Next(ctx)
	wantError(t, err, want)
}

func wantStack(t *testing.T, s Sample, want string) {
	t.Helper()
	var found []string
	for l := range s.Locations() {
		found = append(found, fmt.Sprintf("%s:%s+%d", l.Module.Path, l.Function, l.Address))
	}
	if got := strings.Join(found, " "); got != want {
		t.Errorf("got stack %q, want %q", got, want)
	}
}

func soon(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestUseAfterAdvancePanics(t *testing.T) {
	labels := appendText(nil, attrLabels, "a\x00b\x00c\x00d")
	for name, use := range map[string]func(record Record, s Sample, advance func()){
		"Record.Sample": func(record Record, _ Sample, advance func()) { advance(); record.Sample() },
		"Clone":         func(_ Record, s Sample, advance func()) { advance(); s.Clone() },
		"Cookie":        func(_ Record, s Sample, advance func()) { advance(); s.Cookie() },
		"Locations":     func(_ Record, s Sample, advance func()) { l := s.Locations(); advance(); _ = slices.Collect(l) },
		"within Frames": func(_ Record, s Sample, advance func()) {
			for range s.Frames() {
				advance()
			}
		},
		"within Labels": func(_ Record, s Sample, advance func()) {
			for range s.Labels() {
				advance()
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := readerOf(sampleRecord(1, 0, labels, 1, 2), sampleRecord(2, 0, nil, 3))
			record, err := r.Next(context.Background())
			wantError(t, err, nil)
			sample, _ := record.Sample()
			defer func() {
				if message := fmt.Sprint(recover()); !strings.Contains(message, "Clone") {
					t.Errorf("got panic %q, want one that gives the remedy", message)
				}
			}()
			use(record, sample, func() { r.TryNext() })
		})
	}
}

func TestTotalsNeverHaveMoreDeliveredThanTaken(t *testing.T) {
	r := readerOf(sampleRecord(1, 0, nil, 1), sampleRecord(2, 0, nil, 2))
	nextSample(t, r)
	if totals := r.Totals(); totals.Delivered == 0 || totals.Taken != totals.Delivered {
		t.Errorf("got %+v before any counts record", totals)
	}
}

func TestCloneOutlivesItsModuleID(t *testing.T) {
	first := sampleRecord(1, 0, nil, 5, frameWide, 0, 6)
	le.PutUint64(first[len(first)-2*wordSize:], 1<<50)
	r := readerOf(
		moduleRecord("old"), symbolRecord("f"), seal(first),
		build(typeRetirement, nil, 12, typeModule, 16, 1),
		moduleRecord("new"), symbolRecord("g"), sampleRecord(2, 0, nil, 7),
	)
	clone := nextSample(t, r).Clone()
	wantStack(t, nextSample(t, r), "new:g+7")
	r.Close()
	wantStack(t, clone, "old:f+5 old:+1125899906842624 old:f+6")
	wantStack(t, clone.Clone(), "old:f+5 old:+1125899906842624 old:f+6")
}

func TestOpenSampleKeepsTheNamesThatPrecededIt(t *testing.T) {
	r := readerOf(
		moduleRecord("m"), symbolRecord("before"), sampleRecord(1, SampleOpen, pairKey(9), 5),
		symbolRecord("after"), completionRecord(9, 700),
	)
	s := nextSample(t, r)
	wantStack(t, s, "m:before+5")
	if s.Weight != 700 || s.Flags != 0 {
		t.Errorf("got weight %d and flags %d", s.Weight, s.Flags)
	}
}

func TestOpenSamplesCannotUseUpMemory(t *testing.T) {
	d, attrs := newDecoder(), appendText(nil, attrMessage, strings.Repeat("x", maxRecord/2))
	for key := range uint64(maxWaitingBytes/len(attrs) + 2) {
		d.at, d.batch = 0, sampleRecord(key, SampleOpen, append(pairKey(key), attrs...))
		if found, _ := d.step(); found {
			return
		}
	}
	t.Errorf("all %d bytes are held back", d.pairs.waitingBytes)
}

func TestCaptureArrivesInPieces(t *testing.T) {
	largest := sampleRecord(1, 0, named(strings.Repeat("x", maxRecord-65)))
	for name, input := range map[string]io.Reader{
		"one byte":       iotest.OneByteReader(bytes.NewReader(captureOf(sampleRecord(1, 0, nil)))),
		"largest record": iotest.DataErrReader(bytes.NewReader(captureOf(largest))),
	} {
		r := NewReader(input)
		if s := nextSample(t, r); s.Time != 1 {
			t.Errorf("%s: got time %d", name, s.Time)
		}
		wantNextError(t, context.Background(), r, io.EOF)
	}
}

func TestErrorsAreFinalAndSayWhere(t *testing.T) {
	r := NewReader(bytes.NewReader(captureStart))
	for range 2 {
		_, err := r.Next(context.Background())
		var stream *StreamError
		if !errors.As(err, &stream) || stream.Err != ErrCutShort || stream.Offset != uint64(len(captureStart)) {
			t.Fatalf("got %v", err)
		}
	}
	wantNextError(t, context.Background(), NewReader(iotest.ErrReader(io.ErrClosedPipe)), io.ErrClosedPipe)
}

func TestCancelledWaitOnAPipeLosesNothing(t *testing.T) {
	input, output := io.Pipe()
	defer input.Close()
	r, sample := NewReader(input), sampleRecord(4, 0, nil)
	go output.Write(slices.Concat(captureStart, sample[:20]))
	for r.Header().Wall.IsZero() {
		wantNextError(t, soon(t), r, context.DeadlineExceeded)
	}
	go output.Write(sample[20:])
	if s := nextSample(t, r); s.Time != 4 {
		t.Errorf("got time %d", s.Time)
	}
	time.AfterFunc(10*time.Millisecond, func() { r.Close() })
	wantNextError(t, context.Background(), r, fs.ErrClosed)
}

func TestSymbolTreeAgreesWithAList(t *testing.T) {
	var tree *symbolTree
	var list []symbolTree
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		start := random.Uint64N(500)
		s := symbolTree{start: start, end: start + 1 + random.Uint64N(20)}
		if random.IntN(5) > 0 {
			s.function = new(function)
		}
		tree = tree.replace(s.start, s.end, s.function)
		list = append(slices.DeleteFunc(list, func(o symbolTree) bool { return o.start < s.end && s.start < o.end }), s)

		var want [520]*function
		for _, o := range list {
			for address := o.start; address < o.end; address++ {
				want[address] = o.function
			}
		}
		for address, f := range want {
			if tree.find(uint64(address)) != f {
				t.Fatalf("address %d is wrong after adding [%d, %d)", address, s.start, s.end)
			}
		}
	}
}
