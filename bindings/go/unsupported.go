//go:build !linux

package stackring

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
)

var errNotLinux = fmt.Errorf("stackring: rings and servers need Linux: %w", errors.ErrUnsupported)

func openRing(Ring) (source, error)                       { return nil, errNotLinux }
func openServedRing(reply, []int) (source, error)         { return nil, errNotLinux }
func dial(context.Context, string) (*net.UnixConn, error) { return nil, errNotLinux }
func send(*net.UnixConn, []byte, []int) error             { return errNotLinux }
func receive(*net.UnixConn) ([]byte, []int, error)        { return nil, nil, errNotLinux }
func childAttributes() (*syscall.SysProcAttr, error)      { return nil, errNotLinux }
func closeAll([]int)                                      {}
