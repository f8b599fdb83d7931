package stackring

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// A mapping is the memory of a ring, and this file has every access to it. See "The ring" in SPEC.md.
//
// Records leave it only as copies. So nothing can point into it once it is unmapped, its writer cannot
// change a record that has been checked, and the data need not be mapped twice.
type mapping struct {
	mutex        sync.Mutex // keeps unmap away from the other methods
	consumerPage []byte     // nil once unmapped
	readOnly     []byte     // the producer's page, and then data
	data         []byte
	position     uint64
	batch        []byte
}

func mapRing(ring Ring) (*mapping, error) {
	page, size := ring.PageSize, ring.DataSize
	if page <= 0 || page%os.Getpagesize() != 0 || size < page || size&(size-1) != 0 || size > math.MaxInt/4 {
		return nil, fmt.Errorf("stackring: no ring has pages of %d bytes and %d of data: %w", page, size, syscall.EINVAL)
	}
	consumer, err := syscall.Mmap(ring.FD, 0, page, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("stackring: mapping the ring: %w", err)
	}
	readOnly, err := syscall.Mmap(ring.FD, int64(page), page+size, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("stackring: mapping the ring: %w", err), syscall.Munmap(consumer))
	}
	m := &mapping{consumerPage: consumer, readOnly: readOnly, data: readOnly[page:]}
	runtime.SetFinalizer(m, (*mapping).unmap)
	err = m.access(func() error {
		if m.position = m.consumer().Load(); m.position%wordSize != 0 {
			return damaged(m.position, "the consumer's position is not a multiple of 8")
		}
		return nil
	})
	if err != nil {
		return nil, errors.Join(err, m.unmap())
	}
	return m, nil
}

// Go's atomics are sequentially consistent, which covers the acquire and release that are needed.
func (m *mapping) consumer() *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&m.consumerPage[0]))
}
func (m *mapping) producer() *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&m.readOnly[0])) }

func (m *mapping) lengthAt(position uint64) uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&m.data[m.index(position)])).Load()
}

func (m *mapping) index(position uint64) uint64 { return position & uint64(len(m.data)-1) }

// access runs f while the memory is mapped. A file that is shorter than its mapping raises SIGBUS,
// which becomes an error.
func (m *mapping) access(f func() error) (err error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.consumerPage == nil {
		return errClosed
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch fault := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = damaged(m.position, "the ring's file is too short")
		default:
			panic(fault)
		}
	}()
	return f()
}

// take copies a batch out of the ring, and gives its room back to the writer.
func (m *mapping) take() (batch []byte, position uint64, err error) {
	err = m.access(func() error {
		size, err := m.nextRun()
		if position = m.position; size > 0 {
			first := m.data[m.index(position):]
			first = first[:min(uint64(len(first)), size)]
			m.batch = append(append(m.batch[:0], first...), m.data[:size-uint64(len(first))]...)
			m.position += size
			batch, err = m.batch, nil // whatever ended the run is met again by the next call
		}
		m.consumer().Store(m.position)
		return err
	})
	return batch, position, err
}

// nextRun skips discarded records, and then measures the committed ones that follow without a gap.
// The error says why there are no more.
func (m *mapping) nextRun() (run uint64, err error) {
	end := m.producer().Load()
	if end-m.position > uint64(len(m.data)) {
		return 0, damaged(m.position, "the producer's position is outside the ring")
	}
	for at := m.position; at != end && run < batchSize; at = m.position + run {
		length := m.lengthAt(at)
		size := framingSize + padded(uint64(length&^lengthDiscard))
		switch {
		case length&lengthBusy != 0:
			return run, ErrEmpty
		case size > end-at:
			return run, damaged(at, "the record runs past the producer's position")
		case length&lengthDiscard == 0 && size > maxRecord:
			return run, damaged(at, badLength)
		case length&lengthDiscard == 0:
			run += size
		case run == 0:
			m.position += size
		default:
			return run, nil
		}
	}
	return run, ErrEmpty
}

// commit stores the word after the consumer's position. Zero is where a ring starts, and changes nothing.
func (m *mapping) commit(position uint64) error {
	return m.access(func() error {
		if position != 0 {
			(*atomic.Uint64)(unsafe.Pointer(&m.consumerPage[wordSize])).Store(position)
		}
		return nil
	})
}

// idle reports whether the ring holds nothing, not even a busy record.
func (m *mapping) idle() (idle bool) {
	err := m.access(func() error {
		idle = m.producer().Load() == m.position
		return nil
	})
	return idle && err == nil // take reports the error
}

func (m *mapping) unmap() error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	runtime.SetFinalizer(m, nil)
	err := errors.Join(syscall.Munmap(m.consumerPage), syscall.Munmap(m.readOnly))
	m.consumerPage, m.readOnly, m.data = nil, nil, nil
	return err
}
