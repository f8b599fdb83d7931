/* Made by generate-baseline. */
#pragma once

/* clang-format off */
static const char dotnet_baseline[] =
    "{\"globals\": {\"StubCodeBlockLast\": [\"0xf\", \"uint8\"], \"MethodDescAlignment\":"
    "[\"0x8\", \"uint64\"], \"MethodDescTokenRemainderBitCount\": [\"0xc\", \"uint8\"]},"
    "\"types\": {\"RangeSectionFragment\": {\"Next\": 0, \"RangeBegin\": 8, \"RangeEndOpen\":"
    "16, \"RangeSection\": 24}, \"RangeSection\": {\"RangeBegin\": 0, \"Flags\": 16,"
    "\"HeapList\": 40, \"R2RModule\": 32}, \"CodeHeapListNode\": {\"MapBase\": 32,"
    "\"HeaderMap\": 40}, \"RealCodeHeader\": {\"MethodDesc\": 24, \"NumUnwindInfos\": 32,"
    "\"UnwindInfos\": 36}, \"MethodDesc\": {\"ChunkIndex\": 2, \"Flags\": 6,"
    "\"Flags3AndTokenRemainder\": 0}, \"StoredSigMethodDesc\": {\"ExtendedFlags\": 28},"
    "\"DynamicMethodDesc\": {\"MethodName\": 32}, \"MethodDescChunk\": {\"!\": 24,"
    "\"MethodTable\": 0, \"FlagsAndTokenRange\": 18}, \"MethodTable\": {\"!\": 64,"
    "\"BaseSize\": 4, \"MTFlags2\": 8, \"NumVirtuals\": 12, \"ParentMethodTable\": 16,"
    "\"Module\": 24, \"EEClassOrCanonMT\": 40, \"PerInstInfo\": 48}, \"EEClass\":"
    "{\"MethodTable\": 16}, \"Module\": {\"LoaderAllocator\": 248}, \"DynamicMetadata\":"
    "{\"Size\": 0, \"Data\": 4}, \"PEAssembly\": {\"PEImage\": 8}, \"PEImageLayout\": {\"Base\":"
    "8}, \"ReadyToRunInfo\": {\"CompositeInfo\": 40, \"ReadyToRunHeader\": 16}, \"HashMap\":"
    "{\"Buckets\": 16}}}";
