// Package native links the stackring C library, to sample within this process, to name frames from
// the files that they are in, and to export profiles. It needs Linux, cgo, and a stackring that
// pkg-config can find.
//
// A [Sampler] feeds either the pure Go reader or a [Stream]. A Stream, which can also come from a
// capture or a server, is the C reader with a symbolizer. It becomes reports, captures or named
// samples. Records cross between Go and C only in batches.
//
// # Closing
//
// Each handle must be closed. Closing a Sampler closes its reader or Stream, and closing a Stream
// closes its Reports. Handles may be closed in any order, more than once, and from any goroutine;
// what uses a closed one fails with [io/fs.ErrClosed].
//
// # Errors
//
// The library's errors are [*stackring.Error]. Those about a stream also match
// [stackring.ErrDamaged], [stackring.ErrCutShort] or [stackring.ErrVersion].
package native
