package stackring

// A Ring locates shared memory with the layout of a BPF ring buffer.
type Ring struct {
	FD       int // a BPF map, or a file
	PageSize int
	DataSize int // a power of two
}

// OpenRing reads a ring, which must have no other reader. The descriptor stays the caller's, who may
// close it at once.
//
// The kernel's ring has no names for native frames: only a server or package native adds them.
func OpenRing(ring Ring) (*Reader, error) {
	source, err := openRing(ring)
	if err != nil {
		return nil, err
	}
	return newReader(source), nil
}
