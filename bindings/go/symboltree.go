package stackring

import "math/rand/v2"

// A symbolTree maps disjoint ranges of addresses to functions; nil is the empty tree. It is a treap,
// because symbols come in any order and a JIT keeps replacing them: no stream can make an insertion
// cost more than a logarithm.
type symbolTree struct {
	start, end  uint64
	function    *function
	priority    uint32
	left, right *symbolTree
}

func (t *symbolTree) find(address uint64) *function {
	for t != nil {
		switch {
		case address < t.start:
			t = t.left
		case address >= t.end:
			t = t.right
		default:
			return t.function
		}
	}
	return nil
}

// replace removes every range that overlaps [start, end), and gives that range to f unless f is nil.
func (t *symbolTree) replace(start, end uint64, f *function) *symbolTree {
	below, rest := t.split(func(n *symbolTree) bool { return n.end <= start })
	_, above := rest.split(func(n *symbolTree) bool { return n.start < end })
	if f != nil {
		below = below.join(&symbolTree{start: start, end: end, function: f, priority: rand.Uint32()})
	}
	return below.join(above)
}

// split parts the ranges that are low, which must be a prefix of the tree, from the others.
func (t *symbolTree) split(isLow func(*symbolTree) bool) (low, high *symbolTree) {
	switch {
	case t == nil:
		return nil, nil
	case isLow(t):
		t.right, high = t.right.split(isLow)
		return t, high
	default:
		low, t.left = t.left.split(isLow)
		return low, t
	}
}

// join appends a tree whose ranges all lie above t's.
func (t *symbolTree) join(high *symbolTree) *symbolTree {
	switch {
	case t == nil:
		return high
	case high == nil:
		return t
	case t.priority > high.priority:
		t.right = t.right.join(high)
		return t
	default:
		high.left = t.join(high.left)
		return high
	}
}
