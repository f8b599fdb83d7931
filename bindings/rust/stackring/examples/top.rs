//! Shows the hottest functions of a process, or of all that a server samples, each second.
//!
//! ```sh
//! sudo top --pid PID [SCREENS]
//! top --socket PATH [SCREENS]
//! ```

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use stackring::record::Record;
use stackring::{Client, Event, Reader, Sampler, Stack, Symbolizer, Target, Text};

const USAGE: &str = "usage: top --pid PID | --socket PATH [SCREENS]";
const PERIOD_NS: u64 = 1_000_000_000;
const ROWS: usize = 20;

/// The weight of the samples that a function was the leaf of, and of those that it was in at all.
#[derive(Default)]
struct Heat {
    own: u64,
    total: u64,
}

/// The CPU time of one period.
#[derive(Default)]
struct Screen {
    /// Names are copied out of the batch, but only the first time that they are met.
    functions: HashMap<Box<Text>, Heat>,
    weight: u64,
    samples: u64,
    truncated: u64,
}

impl Screen {
    fn add(&mut self, stack: Stack<'_>) {
        let sample = stack.sample();
        let mut seen = HashSet::new();

        // A server may have other events on, whose weights are in other units.
        if !sample.event().and_then(|event| event.name()).is_some_and(|name| name == "cpu") {
            return;
        }
        self.weight += sample.weight();
        self.samples += 1;
        self.truncated += u64::from(sample.is_truncated());
        for (depth, location) in stack.locations().enumerate() {
            let name = location.function().or(location.module()).unwrap_or_default();

            // A function that recurses counts once.
            if !seen.insert(name) {
                continue;
            }
            let heat = match self.functions.get_mut(name) {
                Some(heat) => heat,
                None => self.functions.entry(name.to_owned()).or_default(),
            };
            heat.total += sample.weight();
            heat.own += if depth == 0 { sample.weight() } else { 0 };
        }
    }

    fn show(&self, lost: u64) -> io::Result<()> {
        let percent = |weight| 100.0 * weight as f64 / self.weight.max(1) as f64;
        let mut rows: Vec<_> = self.functions.iter().collect();
        let mut out = io::stdout().lock();

        rows.sort_by_key(|&(name, heat)| (std::cmp::Reverse((heat.own, heat.total)), name));
        if out.is_terminal() {
            write!(out, "\x1b[H\x1b[2J")?;
        }
        writeln!(out, "{} samples, {} truncated, {lost} lost", self.samples, self.truncated)?;
        writeln!(out, "  self   total  function")?;
        for (name, heat) in rows.into_iter().take(ROWS) {
            // Displaying `Text` escapes it, so a program cannot take over the terminal.
            let name = if name.as_bytes().is_empty() { "?".into() } else { name.to_string() };

            writeln!(out, "{:5.1}%  {:5.1}%  {name:.120}", percent(heat.own), percent(heat.total))?;
        }
        writeln!(out)
    }
}

/// Goes by the stream's time: a period is whole once a watermark has passed its end.
fn watch(mut reader: Reader, mut screens: u64) -> stackring::Result<()> {
    let mut symbolizer = Symbolizer::builder().offline(true).open(&reader)?;
    let (mut screen, mut start_ns, mut lost_before) = (Screen::default(), None, 0);

    while screens > 0 {
        let Some(batch) = reader.read()? else {
            return Ok(screen.show(reader.totals().lost - lost_before)?);
        };
        for record in &batch {
            if let Record::Warning(warning) = record {
                eprintln!("top: {}", warning.message().unwrap_or_default());
            }
        }
        symbolizer.symbolize(&batch)?.for_each(|stack| screen.add(stack));

        let (now_ns, lost) = (reader.watermark_ns(), reader.totals().lost);

        if now_ns >= *start_ns.get_or_insert(now_ns) + PERIOD_NS {
            screen.show(lost - lost_before)?;
            (screen, start_ns, lost_before) = (Screen::default(), Some(now_ns), lost);
            screens -= 1;
        }
    }
    Ok(())
}

fn run(arguments: &[String]) -> Result<(), Box<dyn Error>> {
    let (option, source, screens) = match arguments {
        [option, source] => (option, source, u64::MAX),
        [option, source, screens] => (option, source, screens.parse().or(Err(USAGE))?),
        _ => return Err(USAGE.into()),
    };

    match option.as_str() {
        "--pid" => {
            let target = Target::pid(source.parse().or(Err(USAGE))?);
            let (sampler, reader) = Sampler::open()?;

            sampler.add_target(&target)?;
            sampler.enable_event(&Event::cpu().frequency(499))?;
            Ok(watch(reader, screens)?)
        }
        "--socket" => Ok(watch(Client::open(source)?.attach()?, screens)?),
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    match run(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("top: {error}");
            ExitCode::FAILURE
        }
    }
}
