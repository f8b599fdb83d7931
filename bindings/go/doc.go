// Package stackring reads the call stacks that stackring samples, and controls its server. It is
// pure Go; package native, below it, links the C library.
//
// A [Reader] decodes one stream, which comes from a capture ([Open], [NewReader]), from a server
// ([Client.Attach]) or from a ring's descriptor ([OpenRing]). Captures can be read on any system.
// Rings and servers need Linux, and elsewhere fail with [errors.ErrUnsupported].
//
// # Lifetimes
//
// A [Sample] borrows its frames and optional attributes from its reader, and a [Record] its sample. All
// else that a reader returns may be kept, and shared between goroutines. Definitions, such as a
// [Process] or a [Module], are shared between samples and must not be changed.
//
// # Input
//
// A stream is not trusted: one that is malformed ends in a [StreamError]. Its text comes from the
// profiled processes, so it need not be UTF-8 and may hold control characters.
//
// Times are durations since the origin of CLOCK_MONOTONIC. The [Header] and each [Watermark] relate
// that clock to the wall clock.
//
// # Compatibility
//
// Structs may gain fields and enumerations may gain values, so use keyed literals and expect values
// that have no constant here. SPEC.md, at the root of the repository, defines the stream.
package stackring
