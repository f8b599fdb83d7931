//! The binding's entry in the decode benchmark. bench/decode.py has the contract.
//!
//! Usage: decode RING_FILE DATA_SIZE ROUNDS

use std::error::Error;
use std::ffi::c_void;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use stackring::Reader;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

/// Stands in for glibc's allocator, which counts the C library's allocations as well as Rust's.
macro_rules! count_calls {
    ($name:ident => $real:ident($($argument:ident: $type:ty),+)) => {
        #[no_mangle]
        unsafe extern "C" fn $name($($argument: $type),+) -> *mut c_void {
            extern "C" {
                fn $real($($argument: $type),+) -> *mut c_void;
            }

            ALLOCATIONS.fetch_add(1, Relaxed);
            // SAFETY: It is the same function, under its other name.
            unsafe { $real($($argument),+) }
        }
    };
}

count_calls!(malloc => __libc_malloc(size: usize));
count_calls!(calloc => __libc_calloc(count: usize, size: usize));
count_calls!(realloc => __libc_realloc(block: *mut c_void, size: usize));

#[inline(never)]
fn visit_frames(reader: &mut Reader) -> stackring::Result<u64> {
    let mut sum = 0u64;

    while let Some(batch) = reader.try_read()?.filter(|batch| !batch.is_empty()) {
        for sample in batch.samples() {
            for frame in sample.frames() {
                sum = sum.wrapping_add(frame.address);
            }
        }
    }
    Ok(sum)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, data_size, rounds] = &arguments[..] else {
        return Err("usage: decode RING_FILE DATA_SIZE ROUNDS".into());
    };
    let (data_size, rounds): (u64, u64) = (data_size.parse()?, rounds.parse()?);
    let ring = File::options().read(true).write(true).open(path)?;
    // The data follows two pages, the second of which starts with `producer`.
    let page_size =
        ring.metadata()?.len().checked_sub(data_size).ok_or("the file is too small")? / 2;
    // SAFETY: The file is this program's alone, which changes only `producer`.
    let mut reader = unsafe { Reader::from_ring(&ring, data_size) }?;
    let mut producer = 0;
    let mut round = |reader: &mut Reader| {
        producer += data_size;
        ring.write_all_at(&producer.to_le_bytes(), page_size)?;
        visit_frames(reader)
    };

    round(&mut reader)?;

    let (samples, allocations) = (rounds * reader.totals().delivered, ALLOCATIONS.load(Relaxed));
    let (start, mut sum) = (Instant::now(), 0u64);

    for _ in 0..rounds {
        sum = sum.wrapping_add(round(&mut reader)?);
    }

    let nanoseconds = start.elapsed().as_nanos() as f64 / samples as f64;
    let allocations = ALLOCATIONS.load(Relaxed) - allocations;

    println!("{nanoseconds:.2} {sum} {allocations}");
    Ok(())
}
