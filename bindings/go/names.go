package stackring

// A function is a symbol, a string record, or a function range, which has no name. Like a line, it
// never changes, so a cloned sample can share it.
type function struct {
	name, linkageName string
	address           uint64 // of a symbol or a function range
}

func newFunction(attrs attributes, address uint64) *function {
	f := &function{name: attrs.text(attrDemangled), linkageName: attrs.text(attrName), address: address}
	if f.linkageName == "" {
		return nil
	}
	if f.name == "" {
		f.name = f.linkageName
	}
	return f
}

// A line is one element of a source record.
type line struct {
	function    *function
	file        string
	number      uint32
	approximate bool
}

// A naming is all that the stream says about one look-up address.
type naming struct {
	symbol *function  // or else the function range
	lines  []line     // of a source record, innermost first
	table  tableLines // in place of those
}

// pop takes off the innermost line, which is zero if there is none, and reports whether more follow.
func (n *naming) pop() (next line, more bool) {
	if n.table.scope != nil {
		return n.table.pop()
	}
	if len(n.lines) > 0 {
		next, n.lines = n.lines[0], n.lines[1:]
	}
	return next, len(n.lines) > 0
}

type moduleNames struct {
	symbols *symbolTree
	ranges  *symbolTree
	strings map[uint32]*function
	sources map[uint64][]line
	tables  lineTables
}

// names holds the records that name frames, as long as their owners are live.
type names struct {
	modules map[*Module]*moduleNames
	jit     map[uint64]*symbolTree // by process key
}

func (n *names) find(frame Frame, process uint64) naming {
	address := frame.LookupAddress()
	if m := n.modules[frame.Module]; m != nil {
		found := naming{symbol: m.symbols.find(address), lines: m.sources[address]}
		if found.symbol == nil {
			found.symbol = m.ranges.find(address)
		}
		if found.lines == nil {
			found.table = m.tables.find(address)
		}
		return found
	}
	if frame.Kind == FrameJIT {
		return naming{symbol: n.jit[process].find(address)}
	}
	return naming{}
}

// namesOf gives the names of a module, to add to them. It is nil if the module is not defined.
func (d *definitions) namesOf(id uint16) *moduleNames {
	m := d.module(id)
	if m != nil && d.names.modules[m] == nil {
		d.names.modules[m] = &moduleNames{strings: map[uint32]*function{}, sources: map[uint64][]line{}}
	}
	return d.names.modules[m]
}

func (d *definitions) defineSymbol(w wireSymbol, attrs attributes) {
	module, start, process := w.module(), w.address(), w.process()
	end := start + w.size()
	if end <= start {
		return
	}
	if m := d.namesOf(module); m != nil {
		m.symbols = m.symbols.replace(start, end, newFunction(attrs, start))
	} else if module == 0 && d.processes.byID[process] != nil {
		d.names.jit[process] = d.names.jit[process].replace(start, end, newFunction(attrs, start))
	}
}

func (d *definitions) defineFunctionRange(w wireFunctionRange) {
	start := w.address()
	if m, end := d.namesOf(w.module()), start+w.size(); m != nil && end > start {
		m.ranges = m.ranges.replace(start, end, &function{address: start})
	}
}

func (d *definitions) defineString(w wireString, attrs attributes) {
	m, id := d.namesOf(w.module()), w.id()
	if m != nil && id != 0 && m.strings[id] == nil {
		m.strings[id] = newFunction(attrs, 0)
	}
}

func (d *definitions) defineSource(w wireSource, attrs attributes) {
	m, address := d.namesOf(w.module()), w.address()
	if m == nil || m.sources[address] != nil {
		return
	}
	elements := attrs.find(attrLines)
	lines := make([]line, min(len(elements)/wireLineSize, maxLines))
	approximate := len(attrs.find(attrApproximate)) > 0
	for i := range lines {
		lines[i] = m.decodeLine(elements[i*wireLineSize:])
		lines[i].approximate = approximate
	}
	m.sources[address] = lines
}

// decodeLine reads the fields that a source's line and a table's scope have in common.
func (m *moduleNames) decodeLine(element wireLine) line {
	l := line{function: m.strings[element.function()], number: element.line()}
	if file := m.strings[element.file()]; file != nil {
		l.file = file.linkageName
	}
	return l
}
