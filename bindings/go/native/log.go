//go:build linux

package native

// #include <stackring/sampler.h>
import "C"

import (
	"log/slog"
	"runtime/cgo"
	"unsafe"
)

// stackringLog is the sampler's callback. Its context points to the handle of a logger.
//
//export stackringLog
func stackringLog(context unsafe.Pointer, level C.uint32_t, message *C.char) {
	logger := (*cgo.Handle)(context).Value().(*slog.Logger)
	if level == C.STACKRING_LOG_WARNING {
		logger.Warn(C.GoString(message))
	} else {
		logger.Debug(C.GoString(message))
	}
}
