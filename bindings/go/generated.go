// Code generated from the C headers by scripts/generate. DO NOT EDIT.

package stackring

// Version is the version of stackring that this package is part of.
const Version = "1.1.0"

// Unit is enum stackring_unit of the C headers. The unit of an event's weights.
type Unit uint16

const (
	UnitCount       Unit = 1 // Occurrences.
	UnitNanoseconds Unit = 2 // Time.
	UnitBytes       Unit = 3 // Memory.
)

var unitNames = []string{
	UnitCount:       "count",
	UnitNanoseconds: "nanoseconds",
	UnitBytes:       "bytes",
}

// String gives the name in SPEC.md, or "unknown" for a later version's value.
func (u Unit) String() string { return nameOf(u, unitNames) }

// TargetKind is enum stackring_target_kind of the C headers. What a target selects threads by.
type TargetKind uint32

const (
	TargetPID           TargetKind = 1 // A process.
	TargetCgroup        TargetKind = 2 // A cgroup, with all below it.
	TargetAll           TargetKind = 3 // Everything on the machine.
	TargetCgroupPattern TargetKind = 4 // The cgroups whose paths match a pattern, with all below them.
	TargetUnit          TargetKind = 5 // The systemd units whose names match a pattern.
	TargetExecutable    TargetKind = 6 // The processes whose executables match a pattern.
)

var targetKindNames = []string{
	TargetPID:           "pid",
	TargetCgroup:        "cgroup",
	TargetAll:           "all",
	TargetCgroupPattern: "cgroup_pattern",
	TargetUnit:          "unit",
	TargetExecutable:    "executable",
}

// String gives the name in SPEC.md, or "unknown" for a later version's value.
func (t TargetKind) String() string { return nameOf(t, targetKindNames) }

// ModuleKind is enum stackring_module_kind of the C headers. What a module is, and so what its frames' addresses count from.
type ModuleKind uint8

const (
	ModuleFile         ModuleKind = 1 // An ELF file; addresses are as in its symbol table.
	ModuleVDSO         ModuleKind = 2 // The vDSO; addresses are as for a file.
	ModuleKernel       ModuleKind = 3 // The kernel; addresses count from `_stext`.
	ModuleKernelModule ModuleKind = 4 // A kernel module; addresses count from its own in `/proc/modules`.
	ModuleBPF          ModuleKind = 5 // One function of a BPF program; addresses count from its start.
	ModuleRuntime      ModuleKind = 6 // A language runtime's functions; an address only numbers a function and a line.
)

var moduleKindNames = []string{
	ModuleFile:         "file",
	ModuleVDSO:         "vdso",
	ModuleKernel:       "kernel",
	ModuleKernelModule: "kernel_module",
	ModuleBPF:          "bpf",
	ModuleRuntime:      "runtime",
}

// String gives the name in SPEC.md, or "unknown" for a later version's value.
func (m ModuleKind) String() string { return nameOf(m, moduleKindNames) }

// FrameKind is enum stackring_frame_kind of the C headers. What sort of code a frame is in.
type FrameKind uint8

const (
	FrameKernel    FrameKind = 1 // The kernel's.
	FrameNative    FrameKind = 2 // A program's or a library's.
	FrameJIT       FrameKind = 3 // Code that no ELF file holds. Without a module, the address is absolute.
	FramePHP       FrameKind = 4 // A PHP function.
	FramePython    FrameKind = 5 // A Python function.
	FrameJava      FrameKind = 6 // A Java method.
	FrameSynthetic FrameKind = 7 // No code, but what its caller works on, such as the class of an allocation.
	FrameManaged   FrameKind = 8 // A function of any other language, which its module names.
)

var frameKindNames = []string{
	FrameKernel:    "kernel",
	FrameNative:    "native",
	FrameJIT:       "jit",
	FramePHP:       "php",
	FramePython:    "python",
	FrameJava:      "java",
	FrameSynthetic: "synthetic",
	FrameManaged:   "managed",
}

// String gives the name in SPEC.md, or "unknown" for a later version's value.
func (f FrameKind) String() string { return nameOf(f, frameKindNames) }

// End is enum stackring_end of the C headers. How the walk of a stack ended.
type End uint8

const (
	EndComplete          End = 0  // It reached a real root, such as a program's or a thread's entry.
	EndDepthLimit        End = 1  // There are more than `max_depth` user frames; these are the innermost.
	EndTailCallLimit     End = 2  // The kernel ran out of tail calls.
	EndNoUnwindInfo      End = 3  // Nothing describes the last frame's code.
	EndUnsupportedRule   End = 4  // Its unwind data is damaged, or needs a register that has been lost.
	EndReadFault         End = 5  // The stack could not be read there.
	EndNoProgress        End = 6  // The rule leads to a caller below its callee.
	EndUnmapped          End = 7  // The next address is not in executable memory.
	EndSnapshotLimit     End = 8  // A deferred sample needs more of the stack than was copied.
	EndTableBudget       End = 9  // The last frame's unwind table does not fit the budget.
	EndModuleUnavailable End = 10 // The last frame's file could not be opened, or is not the one that was mapped.
	EndRuntimeNotReady   End = 11 // A language runtime had not been recognized yet.
	EndMappingsLost      End = 12 // It is not known what was mapped at the next address.
	EndTableNotReady     End = 13 // The table was still being built, and too many samples were waiting.
	EndUnsupportedABI    End = 14 // A 32-bit process: kernel frames only.
	EndKernelDepthLimit  End = 15 // The user frames are whole, but the outer kernel frames may be missing.
	EndBadReturnAddress  End = 16 // The next return address is one that no call leaves.
	EndBadRuntimeFrame   End = 17 // What a language runtime links to as a frame is not one.
	EndStackSwitch       End = 18 // The thread was half way to another stack, or to an exception's handler.
)

var endNames = []string{
	EndComplete:          "complete",
	EndDepthLimit:        "depth_limit",
	EndTailCallLimit:     "tail_call_limit",
	EndNoUnwindInfo:      "no_unwind_info",
	EndUnsupportedRule:   "unsupported_rule",
	EndReadFault:         "read_fault",
	EndNoProgress:        "no_progress",
	EndUnmapped:          "unmapped",
	EndSnapshotLimit:     "snapshot_limit",
	EndTableBudget:       "table_budget",
	EndModuleUnavailable: "module_unavailable",
	EndRuntimeNotReady:   "runtime_not_ready",
	EndMappingsLost:      "mappings_lost",
	EndTableNotReady:     "table_not_ready",
	EndUnsupportedABI:    "unsupported_abi",
	EndKernelDepthLimit:  "kernel_depth_limit",
	EndBadReturnAddress:  "bad_return_address",
	EndBadRuntimeFrame:   "bad_runtime_frame",
	EndStackSwitch:       "stack_switch",
}

// String gives the name in SPEC.md, or "unknown" for a later version's value.
func (e End) String() string { return nameOf(e, endNames) }

// WarningCode is enum stackring_warning_code of the C headers. What a warning is about.
type WarningCode uint16

const (
	WarningModuleUnavailable  WarningCode = 1  // A mapped file could not be opened or read.
	WarningTableBudget        WarningCode = 2  // A module's unwind table does not fit.
	WarningDamagedUnwindInfo  WarningCode = 3  // Part of a module's unwind data is unusable.
	WarningMappingsLost       WarningCode = 4  // Changes of mappings went unrecorded; sent once.
	WarningKernelHidden       WarningCode = 5  // The kernel hides its addresses, so its frames have no names.
	WarningProcessLimit       WarningCode = 6  // There are more processes than the sampler was sized for.
	WarningDepthUnreachable   WarningCode = 7  // The tail calls allowed do not reach `max_depth`.
	WarningCPUUnavailable     WarningCode = 8  // A CPU came online and is not sampled.
	WarningOutOfMemory        WarningCode = 9  // An allocation failed in the sampler; any sample that it cost is counted.
	WarningDetached           WarningCode = 10 // The server is ending this stream, whose reader fell too far behind.
	WarningEventUnavailable   WarningCode = 11 // An event could not be attached to a new target.
	WarningRuntimeUnknown     WarningCode = 12 // A language runtime is of a version that cannot be walked.
	WarningHitsMissed         WarningCode = 13 // An event has missed hits or been throttled, at a cost to targets that is not known.
	WarningDefinitionsDropped WarningCode = 14 // A reader is at its memory cap, and drops names or definitions.
	WarningFileForbidden      WarningCode = 15 // A reader may not open a module's file, so its frames have no lines.
	WarningContextUnavailable WarningCode = 16 // What a process says of itself, or of its threads' traces, cannot be read or used.
)

var warningCodeNames = []string{
	WarningModuleUnavailable:  "module_unavailable",
	WarningTableBudget:        "table_budget",
	WarningDamagedUnwindInfo:  "damaged_unwind_info",
	WarningMappingsLost:       "mappings_lost",
	WarningKernelHidden:       "kernel_hidden",
	WarningProcessLimit:       "process_limit",
	WarningDepthUnreachable:   "depth_unreachable",
	WarningCPUUnavailable:     "cpu_unavailable",
	WarningOutOfMemory:        "out_of_memory",
	WarningDetached:           "detached",
	WarningEventUnavailable:   "event_unavailable",
	WarningRuntimeUnknown:     "runtime_unknown",
	WarningHitsMissed:         "hits_missed",
	WarningDefinitionsDropped: "definitions_dropped",
	WarningFileForbidden:      "file_forbidden",
	WarningContextUnavailable: "context_unavailable",
}

// String gives the name in SPEC.md, or "unknown" for a later version's value.
func (w WarningCode) String() string { return nameOf(w, warningCodeNames) }

// Loss is enum stackring_loss of the C headers. Why a sample was lost. These index the attribute that has an event's losses.
type Loss uint32

const (
	LossRingFull   Loss = 0 // The reader was too slow.
	LossTooLarge   Loss = 1 // The sample would not fit even an empty ring.
	LossRingBusy   Loss = 2 // Another writer held the ring's lock, or took the last room.
	LossBacklog    Loss = 3 // The sampler was too slow to finish a deferred sample.
	LossNoSlot     Loss = 4 // Too many walks were under way at once on one CPU, or too many threads are followed.
	LossSkipped    Loss = 5 // The kernel ran no program at this tick, as the CPU was in a call on a BPF map.
	LossNested     Loss = 6 // A probe was hit in the middle of a sample. The hit may not have been a target's.
	LossUnfollowed Loss = 7 // There are too many processes to tell which target this one descends from.
)

var lossNames = []string{
	LossRingFull:   "ring_full",
	LossTooLarge:   "too_large",
	LossRingBusy:   "ring_busy",
	LossBacklog:    "backlog",
	LossNoSlot:     "no_slot",
	LossSkipped:    "skipped",
	LossNested:     "nested",
	LossUnfollowed: "unfollowed",
}

// String gives the name in SPEC.md, or "unknown" for a later version's value.
func (l Loss) String() string { return nameOf(l, lossNames) }

// SampleFlags is enum stackring_sample_flags of the C headers.
type SampleFlags uint8

const (
	SampleTruncated SampleFlags = 1 << iota
	SampleNoUserContext
	SampleLate
	SampleOpen
	SampleHeld
	SamplePreempted
	SampleCarried      // taken before this stream began, and still open or held
	SampleBetweenTicks // Time on a CPU that no tick of wall's clock has met. The sample has no stack.
)

// Names is enum stackring_names of the C headers. Which names go into a stream, beyond those that it has already.
type Names uint32

const (
	NamesFunctions Names = iota // Each sampled function; also lines and inlined calls, if no path here leads to their file.
	NamesAll                    // functions, lines and inlined calls
	NamesNone
)

const (
	captureMagic     = "\x89STKRNG\n"
	formatVersion    = 0x1
	lengthBusy       = 0x80000000
	lengthDiscard    = 0x40000000
	frameAddressMask = 0xffffffffff
	frameExact       = 0x100000000000000
	frameGuessed     = 0x200000000000000
	frameWide        = 0x400000000000000
	maxMessage       = 0x2000
	maxTailCalls     = 0x20
	noTailCalls      = 0xffffffff

	framingSize   = 8
	alignment     = 8
	maxRecord     = 1048576
	maxDepth      = 16384
	maxLines      = 256
	maxLabels     = 32
	maxLabelBytes = 2048
	checkSeed     = 1397902919

	typeHeader        = 1
	typeEvent         = 2
	typeTarget        = 3
	typeProcess       = 4
	typeCgroup        = 5
	typeModule        = 6
	typeSymbol        = 7
	typeWarning       = 8
	typeSample        = 9
	typeCompletion    = 10
	typeCounts        = 11
	typeWatermark     = 12
	typeRetirement    = 13
	typeFinish        = 14
	typeString        = 15
	typeSource        = 16
	typeRelease       = 17
	typeLineTable     = 18
	typeExit          = 19
	typeFunctionRange = 20

	typeRequest = 256
	typeReply   = 257

	attrName            = 1
	attrPath            = 2
	attrMessage         = 3
	attrHost            = 4
	attrKernelRelease   = 5
	attrBootID          = 6
	attrContainerID     = 7
	attrGNUBuildID      = 8
	attrGoBuildID       = 9
	attrFileHash        = 10
	attrDebugLink       = 11
	attrSegments        = 12
	attrLosses          = 13
	attrPairKey         = 14
	attrDemangled       = 15
	attrLines           = 16
	attrCounters        = 17
	attrAddress         = 18
	attrCookie          = 19
	attrTraceID         = 20
	attrSpanID          = 21
	attrLabels          = 22
	attrSince           = 23
	attrInUse           = 24
	attrApproximate     = 25
	attrLanguage        = 26
	attrFrameType       = 27
	attrScopes          = 28
	attrRows            = 29
	attrTarget          = 30
	attrSchedule        = 31
	attrLabelTypes      = 32
	attrService         = 33
	attrPodUID          = 34
	attrV1Cgroup        = 35
	attrStartLines      = 36
	attrPattern         = 37
	attrStandardLibrary = 38

	opAttach             = 1
	opAddTarget          = 2
	opRemoveTarget       = 3
	opEnableEvent        = 4
	opDisableEvent       = 5
	opReadCounters       = 6
	opSetNames           = 7
	opFlush              = 8
	opStop               = 9
	opConnect            = 10
	opSetTraceMap        = 11
	opNextTarget         = 12
	opOpenFile           = 13
	opResume             = 14
	opForgetRing         = 15
	opScheduleEvent      = 16
	opDisableTargetEvent = 17

	targetExclude         = 1
	targetDescendants     = 2
	targetAfterExec       = 4
	targetPIDFD           = 8
	targetUntilDisconnect = 16
	targetExited          = 32

	moduleOpaque = 1

	tableApproximate = 1
	tableConsecutive = 2

	bitModule  = 40
	bitExact   = 56
	bitGuessed = 57
	bitWide    = 58
	bitKind    = 59
)

// headSizes has the least head of each record type, and 0 for an unknown one.
var headSizes = [...]int{
	typeHeader:        wireHeaderSize,
	typeEvent:         wireEventSize,
	typeTarget:        wireTargetSize,
	typeProcess:       wireProcessSize,
	typeCgroup:        wireCgroupSize,
	typeModule:        wireModuleSize,
	typeSymbol:        wireSymbolSize,
	typeWarning:       wireWarningSize,
	typeSample:        wireSampleSize,
	typeCompletion:    wireCompletionSize,
	typeCounts:        wireCountsSize,
	typeWatermark:     wireWatermarkSize,
	typeRetirement:    wireRetirementSize,
	typeFinish:        wireFinishSize,
	typeString:        wireStringSize,
	typeSource:        wireSourceSize,
	typeRelease:       wireReleaseSize,
	typeLineTable:     wireLineTableSize,
	typeExit:          wireExitSize,
	typeFunctionRange: wireFunctionRangeSize,
}

type wireRecord []byte

const wireRecordSize = 12

func (w wireRecord) length() uint32       { return le.Uint32(w[0:4]) }
func (w wireRecord) setLength(v uint32)   { le.PutUint32(w[0:4], v) }
func (w wireRecord) check() uint32        { return le.Uint32(w[4:8]) }
func (w wireRecord) setCheck(v uint32)    { le.PutUint32(w[4:8], v) }
func (w wireRecord) typeCode() uint16     { return le.Uint16(w[8:10]) }
func (w wireRecord) setType(v uint16)     { le.PutUint16(w[8:10], v) }
func (w wireRecord) headSize() uint16     { return le.Uint16(w[10:12]) }
func (w wireRecord) setHeadSize(v uint16) { le.PutUint16(w[10:12], v) }

type wireAttribute []byte

const wireAttributeSize = 8

func (w wireAttribute) typeCode() uint16 { return le.Uint16(w[0:2]) }
func (w wireAttribute) setType(v uint16) { le.PutUint16(w[0:2], v) }
func (w wireAttribute) size() uint32     { return le.Uint32(w[4:8]) }
func (w wireAttribute) setSize(v uint32) { le.PutUint32(w[4:8], v) }

type wireHeader []byte

const wireHeaderSize = 40

func (w wireHeader) version() uint16  { return le.Uint16(w[12:14]) }
func (w wireHeader) machine() uint16  { return le.Uint16(w[14:16]) }
func (w wireHeader) timeNs() uint64   { return le.Uint64(w[16:24]) }
func (w wireHeader) wallNs() uint64   { return le.Uint64(w[24:32]) }
func (w wireHeader) clock() uint32    { return le.Uint32(w[32:36]) }
func (w wireHeader) maxDepth() uint32 { return le.Uint32(w[36:40]) }

type wireEvent []byte

const wireEventSize = 24

func (w wireEvent) id() uint16     { return le.Uint16(w[12:14]) }
func (w wireEvent) unit() uint16   { return le.Uint16(w[14:16]) }
func (w wireEvent) period() uint64 { return le.Uint64(w[16:24]) }

type wireTarget []byte

const wireTargetSize = 32

func (w wireTarget) id() uint32   { return le.Uint32(w[12:16]) }
func (w wireTarget) tag() uint64  { return le.Uint64(w[16:24]) }
func (w wireTarget) kind() uint32 { return le.Uint32(w[24:28]) }
func (w wireTarget) pid() uint32  { return le.Uint32(w[28:32]) }

type wireExit []byte

const wireExitSize = 24

func (w wireExit) target() uint32 { return le.Uint32(w[12:16]) }
func (w wireExit) timeNs() uint64 { return le.Uint64(w[16:24]) }

type wireProcess []byte

const wireProcessSize = 48

func (w wireProcess) pid() uint32        { return le.Uint32(w[12:16]) }
func (w wireProcess) key() uint64        { return le.Uint64(w[16:24]) }
func (w wireProcess) startNs() uint64    { return le.Uint64(w[24:32]) }
func (w wireProcess) innerPID() uint32   { return le.Uint32(w[32:36]) }
func (w wireProcess) parentPID() uint32  { return le.Uint32(w[36:40]) }
func (w wireProcess) mainModule() uint16 { return le.Uint16(w[40:42]) }
func (w wireProcess) uid() uint32        { return le.Uint32(w[44:48]) }

type wireCgroup []byte

const wireCgroupSize = 24

func (w wireCgroup) id() uint32       { return le.Uint32(w[12:16]) }
func (w wireCgroup) kernelID() uint64 { return le.Uint64(w[16:24]) }

type wireModule []byte

const wireModuleSize = 32

func (w wireModule) id() uint16      { return le.Uint16(w[12:14]) }
func (w wireModule) kind() uint8     { return w[14] }
func (w wireModule) flags() uint8    { return w[15] }
func (w wireModule) size() uint64    { return le.Uint64(w[16:24]) }
func (w wireModule) mtimeNs() uint64 { return le.Uint64(w[24:32]) }

type wireSegment []byte

const wireSegmentSize = 24

func (w wireSegment) address() uint64 { return le.Uint64(w[0:8]) }
func (w wireSegment) offset() uint64  { return le.Uint64(w[8:16]) }
func (w wireSegment) size() uint64    { return le.Uint64(w[16:24]) }

type wireSymbol []byte

const wireSymbolSize = 40

func (w wireSymbol) module() uint16  { return le.Uint16(w[12:14]) }
func (w wireSymbol) address() uint64 { return le.Uint64(w[16:24]) }
func (w wireSymbol) size() uint64    { return le.Uint64(w[24:32]) }
func (w wireSymbol) process() uint64 { return le.Uint64(w[32:40]) }

type wireFunctionRange []byte

const wireFunctionRangeSize = 32

func (w wireFunctionRange) module() uint16  { return le.Uint16(w[12:14]) }
func (w wireFunctionRange) address() uint64 { return le.Uint64(w[16:24]) }
func (w wireFunctionRange) size() uint64    { return le.Uint64(w[24:32]) }

type wireString []byte

const wireStringSize = 24

func (w wireString) module() uint16 { return le.Uint16(w[12:14]) }
func (w wireString) id() uint32     { return le.Uint32(w[16:20]) }

type wireSource []byte

const wireSourceSize = 24

func (w wireSource) module() uint16  { return le.Uint16(w[12:14]) }
func (w wireSource) address() uint64 { return le.Uint64(w[16:24]) }

type wireLine []byte

const wireLineSize = 16

func (w wireLine) function() uint32 { return le.Uint32(w[0:4]) }
func (w wireLine) file() uint32     { return le.Uint32(w[4:8]) }
func (w wireLine) line() uint32     { return le.Uint32(w[8:12]) }

type wireLineTable []byte

const wireLineTableSize = 32

func (w wireLineTable) module() uint16  { return le.Uint16(w[12:14]) }
func (w wireLineTable) flags() uint16   { return le.Uint16(w[14:16]) }
func (w wireLineTable) address() uint64 { return le.Uint64(w[16:24]) }
func (w wireLineTable) size() uint64    { return le.Uint64(w[24:32]) }

type wireScope []byte

const wireScopeSize = 16

func (w wireScope) function() uint32 { return le.Uint32(w[0:4]) }
func (w wireScope) file() uint32     { return le.Uint32(w[4:8]) }
func (w wireScope) line() uint32     { return le.Uint32(w[8:12]) }
func (w wireScope) caller() uint32   { return le.Uint32(w[12:16]) }

type wireRow []byte

const wireRowSize = 8

func (w wireRow) last() uint32  { return le.Uint32(w[0:4]) }
func (w wireRow) scope() uint32 { return le.Uint32(w[4:8]) }

type wireWarning []byte

const wireWarningSize = 24

func (w wireWarning) code() uint16    { return le.Uint16(w[12:14]) }
func (w wireWarning) module() uint16  { return le.Uint16(w[14:16]) }
func (w wireWarning) process() uint64 { return le.Uint64(w[16:24]) }

type wireSample []byte

const wireSampleSize = 56

func (w wireSample) event() uint16      { return le.Uint16(w[12:14]) }
func (w wireSample) end() uint8         { return w[14] }
func (w wireSample) flags() uint8       { return w[15] }
func (w wireSample) timeNs() uint64     { return le.Uint64(w[16:24]) }
func (w wireSample) weight() uint64     { return le.Uint64(w[24:32]) }
func (w wireSample) process() uint64    { return le.Uint64(w[32:40]) }
func (w wireSample) tid() uint32        { return le.Uint32(w[40:44]) }
func (w wireSample) cgroup() uint32     { return le.Uint32(w[44:48]) }
func (w wireSample) target() uint32     { return le.Uint32(w[48:52]) }
func (w wireSample) cpu() uint16        { return le.Uint16(w[52:54]) }
func (w wireSample) frameWords() uint16 { return le.Uint16(w[54:56]) }

type wireCompletion []byte

const wireCompletionSize = 40

func (w wireCompletion) event() uint16   { return le.Uint16(w[12:14]) }
func (w wireCompletion) timeNs() uint64  { return le.Uint64(w[16:24]) }
func (w wireCompletion) weight() uint64  { return le.Uint64(w[24:32]) }
func (w wireCompletion) pairKey() uint64 { return le.Uint64(w[32:40]) }

type wireRelease []byte

const wireReleaseSize = 32

func (w wireRelease) event() uint16   { return le.Uint16(w[12:14]) }
func (w wireRelease) timeNs() uint64  { return le.Uint64(w[16:24]) }
func (w wireRelease) pairKey() uint64 { return le.Uint64(w[24:32]) }

type wireCounts []byte

const wireCountsSize = 56

func (w wireCounts) event() uint16     { return le.Uint16(w[12:14]) }
func (w wireCounts) timeNs() uint64    { return le.Uint64(w[16:24]) }
func (w wireCounts) taken() uint64     { return le.Uint64(w[24:32]) }
func (w wireCounts) written() uint64   { return le.Uint64(w[32:40]) }
func (w wireCounts) lost() uint64      { return le.Uint64(w[40:48]) }
func (w wireCounts) throttled() uint64 { return le.Uint64(w[48:56]) }

type wireWatermark []byte

const wireWatermarkSize = 32

func (w wireWatermark) timeNs() uint64 { return le.Uint64(w[16:24]) }
func (w wireWatermark) wallNs() uint64 { return le.Uint64(w[24:32]) }

type wireRetirement []byte

const wireRetirementSize = 24

func (w wireRetirement) typeCode() uint16 { return le.Uint16(w[12:14]) }
func (w wireRetirement) id() uint64       { return le.Uint64(w[16:24]) }

type wireFinish []byte

const wireFinishSize = 24

func (w wireFinish) timeNs() uint64 { return le.Uint64(w[16:24]) }

type wireRequest []byte

const wireRequestSize = 40

func (w wireRequest) version() uint16       { return le.Uint16(w[12:14]) }
func (w wireRequest) setVersion(v uint16)   { le.PutUint16(w[12:14], v) }
func (w wireRequest) operation() uint16     { return le.Uint16(w[14:16]) }
func (w wireRequest) setOperation(v uint16) { le.PutUint16(w[14:16], v) }
func (w wireRequest) amount() uint64        { return le.Uint64(w[16:24]) }
func (w wireRequest) setAmount(v uint64)    { le.PutUint64(w[16:24], v) }
func (w wireRequest) id() uint32            { return le.Uint32(w[24:28]) }
func (w wireRequest) setID(v uint32)        { le.PutUint32(w[24:28], v) }
func (w wireRequest) kind() uint32          { return le.Uint32(w[28:32]) }
func (w wireRequest) setKind(v uint32)      { le.PutUint32(w[28:32], v) }
func (w wireRequest) flags() uint32         { return le.Uint32(w[32:36]) }
func (w wireRequest) setFlags(v uint32)     { le.PutUint32(w[32:36], v) }
func (w wireRequest) frequency() uint32     { return le.Uint32(w[36:40]) }
func (w wireRequest) setFrequency(v uint32) { le.PutUint32(w[36:40], v) }

type wireReply []byte

const wireReplySize = 32

func (w wireReply) error() uint32    { return le.Uint32(w[12:16]) }
func (w wireReply) id() uint32       { return le.Uint32(w[16:20]) }
func (w wireReply) pageSize() uint32 { return le.Uint32(w[20:24]) }
func (w wireReply) dataSize() uint64 { return le.Uint64(w[24:32]) }

type wireTargetSummary []byte

const wireTargetSummarySize = 24

func (w wireTargetSummary) tag() uint64   { return le.Uint64(w[0:8]) }
func (w wireTargetSummary) kind() uint32  { return le.Uint32(w[8:12]) }
func (w wireTargetSummary) flags() uint32 { return le.Uint32(w[12:16]) }
func (w wireTargetSummary) pid() uint32   { return le.Uint32(w[16:20]) }

type wireSchedule []byte

const wireScheduleSize = 8

func (w wireSchedule) target() uint32         { return le.Uint32(w[0:4]) }
func (w wireSchedule) setTarget(v uint32)     { le.PutUint32(w[0:4], v) }
func (w wireSchedule) durationMs() uint32     { return le.Uint32(w[4:8]) }
func (w wireSchedule) setDurationMs(v uint32) { le.PutUint32(w[4:8], v) }

type wireCounter []byte

const wireCounterSize = 40

func (w wireCounter) value() uint64 { return le.Uint64(w[32:40]) }
