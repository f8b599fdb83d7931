// Package bridge holds what package native shares with package stackring, and users do not see.
package bridge

import (
	"context"
	"math"
	"time"
)

// A Source carries a stream. Its Close may be called while either of the others runs.
type Source interface {
	// Fill gives whole records and the offset of the first, or stackring.ErrEmpty. They are
	// in private memory, which the next call may reuse.
	Fill() (batch []byte, offset uint64, err error)
	// Wait returns once Fill is worth calling again, ctx is done or the source is closed.
	Wait(ctx context.Context) error
	Close() error
}

// NewReader gives a *stackring.Reader on a source whose samples have been joined with their
// completions already. Package stackring sets it.
var NewReader func(Source) any

// Milliseconds rounds up, because 0 selects a default. So a negative time is the shortest.
func Milliseconds(d time.Duration) uint32 {
	if d == 0 {
		return 0
	}
	return uint32(min(max((d-1).Milliseconds()+1, 1), math.MaxUint32))
}
