//! `<stackring/bpf.h>`: the keys and values of its maps. The rest of it is for BPF programs.

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_asker {
    pub pid_tgid: u64,
    pub cpu: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_asked {
    pub cookie: u64,
    pub weight: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct stackring_trace {
    pub trace_id: [u8; 16],
    pub span_id: [u8; 8],
}
