package stackring

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

const testRingSize = 1 << 16

// A fileRing is the writer's side of a ring in a plain file.
type fileRing struct {
	t        *testing.T
	file     *os.File
	ring     Ring
	producer uint64
}

func newFileRing(t *testing.T) (*fileRing, *Reader) {
	file, err := os.Create(filepath.Join(t.TempDir(), "ring"))
	wantError(t, err, nil)
	ring := Ring{FD: int(file.Fd()), PageSize: os.Getpagesize(), DataSize: testRingSize}
	wantError(t, file.Truncate(int64(2*ring.PageSize+ring.DataSize)), nil)
	r, err := OpenRing(ring)
	wantError(t, err, nil)
	t.Cleanup(func() { r.Close(); file.Close() })
	return &fileRing{t: t, file: file, ring: ring}, r
}

func (f *fileRing) write(data []byte) {
	page, at := int64(f.ring.PageSize), int(f.producer%testRingSize)
	split := min(len(data), testRingSize-at)
	f.producer += uint64(len(data))
	_, err1 := f.file.WriteAt(data[:split], 2*page+int64(at))
	_, err2 := f.file.WriteAt(data[split:], 2*page)
	_, err3 := f.file.WriteAt(le.AppendUint64(nil, f.producer), page)
	wantError(f.t, errors.Join(err1, err2, err3), nil)
}

func TestSampleSurvivesOverwritingAndUnmapping(t *testing.T) {
	ring, r := newFileRing(t)
	ring.write(slices.Concat(moduleRecord("m"), sampleRecord(1, 0, nil, 5)))
	sample := nextSample(t, r)
	ring.write(make([]byte, testRingSize))
	wantError(t, r.Close(), nil)
	wantStack(t, sample, "m:+5")
	wantError(t, r.Close(), nil)
	wantNextError(t, context.Background(), r, fs.ErrClosed)
}

func TestDecodingDoesNotAllocate(t *testing.T) {
	ring, r := newFileRing(t)
	ring.write(slices.Concat(moduleRecord("m"), symbolRecord("f")))
	const runs = 100
	ring.write(bytes.Repeat(slices.Concat(
		sampleRecord(1, 0, named("worker"), 5, 6),
		sampleRecord(2, SampleOpen, pairKey(1), 7), completionRecord(1, 9),
	), runs+1))
	named := 0
	allocations := testing.AllocsPerRun(runs, func() {
		for range 2 {
			record, _ := r.TryNext()
			sample, _ := record.Sample()
			for location := range sample.Locations() {
				named += len(location.Function)
			}
		}
	})
	if allocations != 0 || named != 3*(runs+1) {
		t.Errorf("got %v allocations a run, and %d names", allocations, named)
	}
}

func TestWaitOnARingEnds(t *testing.T) {
	ring, r := newFileRing(t)
	wantNextError(t, soon(t), r, context.DeadlineExceeded)
	ring.write(sampleRecord(1, 0, nil))
	nextSample(t, r)
	time.AfterFunc(10*time.Millisecond, func() { r.Close() })
	wantNextError(t, context.Background(), r, fs.ErrClosed)
}

func TestTruncatedRingIsAnErrorNotASignal(t *testing.T) {
	ring, r := newFileRing(t)
	wantError(t, ring.file.Truncate(0), nil)
	wantNextError(t, context.Background(), r, ErrDamaged)
	_, err := OpenRing(ring.ring)
	wantError(t, err, ErrDamaged)
}

func TestImpossibleRingsAreRefused(t *testing.T) {
	ring, r := newFileRing(t)
	for _, sizes := range [][2]int{{0, testRingSize}, {100, testRingSize}, {ring.ring.PageSize, 3 << 16}, {ring.ring.PageSize, -1}} {
		_, err := OpenRing(Ring{FD: ring.ring.FD, PageSize: sizes[0], DataSize: sizes[1]})
		wantError(t, err, syscall.EINVAL)
	}
	ring.producer = 1 << 40
	ring.write(nil)
	wantNextError(t, context.Background(), r, ErrDamaged)
}

func TestMutatedRings(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		data := slices.Concat(moduleRecord("m"), sampleRecord(1, 0, named("t"), 5), symbolRecord("f"))
		data[random.IntN(len(data)/wordSize)*wordSize+random.IntN(4)] = byte(random.IntN(256))
		ring, r := newFileRing(t)
		ring.write(data[:len(data)-random.IntN(3)])
		var err error
		for err == nil {
			_, err = r.TryNext()
		}
		if err != ErrEmpty && !errors.As(err, new(*StreamError)) {
			t.Fatalf("got %v from %x", err, data)
		}
		r.Close()
		ring.file.Close()
	}
}
