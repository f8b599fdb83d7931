//! Tests of the safe crate through its public interface. They are one program, which links once.

mod captures;
mod collecting;
mod events;
mod handles;
mod reports;
mod sampling;
mod serving;
mod top;
mod writing;

use stackring::{Mode, Reader, Stack, Symbolizer, Totals};
use testkit::Deadline;

/// A stack's functions, leaf first and joined by spaces.
fn functions(stack: Stack<'_>) -> String {
    let names: Vec<_> = stack.locations().filter_map(|at| at.function()?.to_str()).collect();

    names.join(" ")
}

/// What `testkit::deep(3)` spins in. Each `descend` is inlined.
const DEEP: &str = "leaf descend down1 descend down2 descend main";

/// Reads until `check` gives something for a stack.
fn find_stack<T>(
    reader: &mut Reader,
    symbolizer: &mut Symbolizer,
    mut check: impl FnMut(Stack<'_>) -> Option<T>,
) -> T {
    let deadline = Deadline::new();

    while let Some(batch) = reader.read().unwrap() {
        deadline.check();
        if let Some(found) = symbolizer.symbolize(&batch).unwrap().find_map(&mut check) {
            return found;
        }
    }
    panic!("the stream ended without such a stack");
}

/// Reads until there is a whole stack of `testkit::deep(3)`.
fn find_deep(reader: &mut Reader) {
    let mut symbolizer = Symbolizer::open(reader).unwrap();

    find_stack(reader, &mut symbolizer, |stack| {
        (functions(stack).starts_with(DEEP) && !stack.sample().is_truncated()).then_some(())
    });
}

/// Reads to the finish record, where every sample must be accounted for.
fn read_to_end<M: Mode>(reader: &mut Reader<M>) -> Totals {
    let deadline = Deadline::new();

    while reader.read().unwrap().is_some() {
        deadline.check();
    }

    let totals = reader.totals();

    assert!(reader.is_finished());
    assert_eq!(totals.taken, totals.delivered + totals.lost);
    totals
}

/// Has `visit` look at each record of a case of the conformance suite.
fn visit_case(case: &str, mut visit: impl FnMut(stackring::record::Record<'_>)) {
    let mut reader = Reader::open(testkit::capture(case)).unwrap().unjoined();

    while let Some(batch) = reader.read().unwrap() {
        batch.records().for_each(&mut visit);
    }
}
