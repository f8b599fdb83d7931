//go:build !cgo || !linux

package native

// Without this, the compiler would only say that each name of the package is undefined.
var _ int = "package native needs Linux and cgo: set CGO_ENABLED=1 and install a C compiler, or use stackring.StartServer, which needs neither"
