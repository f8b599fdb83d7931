package stackring

import (
	"context"
	"time"
)

// interruptWhenDone makes I/O fail once ctx is done, by moving its deadline into the past. The function
// that it returns undoes this, so that a late cancellation cannot hit the next operation.
func interruptWhenDone(ctx context.Context, setDeadline func(time.Time) error) (undo func()) {
	// Setting a deadline fails only on a closed file, whose I/O has been interrupted already.
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		_ = setDeadline(time.Unix(1, 0))
		close(interrupted)
	})
	return func() {
		if !stop() {
			<-interrupted
			_ = setDeadline(time.Time{})
		}
	}
}
