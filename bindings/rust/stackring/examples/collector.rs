//! Profiles a process, and then prints a few of its stacks. Usage: collector PID OUT

use std::{env, fs::File, time::Duration};

use stackring::{Event, Format, Report, Sampler, Symbolizer, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = env::args().collect();
    let (sampler, mut reader) = Sampler::open()?;
    let mut symbolizer = Symbolizer::open(&reader)?;
    sampler.enable_event(&Event::cpu())?;
    let target = sampler.add_target(&Target::pid(arguments[1].parse()?))?;

    let out = File::create(&arguments[2])?;
    let mut report = Report::builder(Format::Pprof).open(&reader, &mut symbolizer, out)?;
    report.read(&mut reader, Duration::from_secs(1))?;
    report.finish(&reader)?;
    for _ in 0..5 {
        let Some(batch) = reader.read()? else { break };
        for stack in symbolizer.symbolize(&batch)? {
            let names = stack.locations().map(|at| at.function().unwrap_or_default().to_string());
            println!("{}: {}", stack.sample().end(), Vec::from_iter(names).join(" "));
        }
    }
    Ok(sampler.remove_target(target)?)
}
