//go:build cgo

package main

// __attribute__((noinline)) long c_leaf(long turns) {
// 	for (long i = 0; i < turns; i++)
// 		__asm__ volatile("");
// 	return turns;
// }
import "C"

func inC(turns int) int { return int(C.c_leaf(C.long(turns))) }
