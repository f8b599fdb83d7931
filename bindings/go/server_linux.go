package stackring

import "syscall"

// childAttributes makes the server stop when this process dies. It has a process group of its own, so
// that the terminal's interrupt leaves it to this process to say when.
func childAttributes() (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setpgid: true}, nil
}
