package stackring

import (
	"slices"
	"sort"
)

// This file has the look-up that "Line table" in SPEC.md describes.

// A scope is a line of a function. It never changes, so a cloned sample can share it.
type scope struct {
	line
	caller *scope // that it is inlined into
	depth  int    // of the chain that it starts; 0 if that gives no source
}

type row struct {
	last  uint64
	scope *scope // nil if its addresses have no source
}

type lineTable struct {
	start, end uint64
	flags      uint16
	rows       []row // each ends after the one before
}

// lineTables are sorted, and do not overlap.
type lineTables []*lineTable

// tableLines are the lines that a table gives one address.
type tableLines struct {
	scope       *scope
	added       uint32 // to the line of scope
	approximate bool
}

func (t *tableLines) pop() (next line, more bool) {
	next = t.scope.line
	next.number, next.approximate = next.number+t.added, t.approximate
	t.scope, t.added = t.scope.caller, 0
	return next, t.scope != nil
}

// after gives the index of the first table that ends after an address.
func (t lineTables) after(address uint64) int {
	return sort.Search(len(t), func(i int) bool { return t[i].end > address })
}

func (t lineTables) find(address uint64) (found tableLines) {
	index := t.after(address)
	if index == len(t) || t[index].start > address {
		return found
	}
	table := t[index]
	offset := address - table.start
	index = sort.Search(len(table.rows), func(i int) bool { return table.rows[i].last >= offset })
	if index == len(table.rows) {
		return found
	}
	found.scope = table.rows[index].scope
	found.approximate = table.flags&tableApproximate != 0 && offset != table.rows[index].last
	if table.flags&tableConsecutive != 0 {
		found.added = uint32(offset)
	}
	return found
}

func (m *moduleNames) decodeScopes(elements []byte) []scope {
	scopes := make([]scope, len(elements)/wireScopeSize)
	for i := range scopes {
		s, element := &scopes[i], elements[i*wireScopeSize:]
		s.line = m.decodeLine(element)
		if caller := uint64(wireScope(element).caller()); caller == 0 {
			s.depth = 1
		} else if caller <= uint64(i) {
			if s.caller = &scopes[caller-1]; s.caller.depth > 0 && s.caller.depth < maxLines {
				s.depth = s.caller.depth + 1
			}
		}
	}
	return scopes
}

func (d *definitions) defineLineTable(w wireLineTable, attrs attributes) {
	m, table := d.namesOf(w.module()), &lineTable{flags: w.flags(), start: w.address(), end: w.address() + w.size()}
	if m == nil || table.end <= table.start {
		return
	}
	index := m.tables.after(table.start)
	if index < len(m.tables) && m.tables[index].start < table.end {
		return
	}
	scopes := m.decodeScopes(attrs.find(attrScopes))
	for rows := wireRow(attrs.find(attrRows)); len(rows) >= wireRowSize; rows = rows[wireRowSize:] {
		r, number := row{last: uint64(rows.last())}, uint64(rows.scope())
		if number > 0 && number <= uint64(len(scopes)) && scopes[number-1].depth > 0 {
			r.scope = &scopes[number-1]
		}
		// A row that ends no later than an earlier one is never the first to reach an offset.
		if len(table.rows) == 0 || r.last > table.rows[len(table.rows)-1].last {
			table.rows = append(table.rows, r)
		}
	}
	m.tables = slices.Insert(m.tables, index, table)
}
