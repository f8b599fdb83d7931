//! Writes a pprof file a second for each service. Usage: agent SOCKET SERVICE=PID...

use std::{env, fs, time::Duration};

use stackring::{Client, Format, Report, Symbolizer, Target};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut client = Client::open(env::args().nth(1).ok_or("give a socket")?)?;
    let mut reader = client.resume("agent", 0)?;
    let mut symbolizer = Symbolizer::open(&reader)?;
    for argument in env::args().skip(2) {
        let (name, pid) = argument.split_once('=').ok_or("give SERVICE=PID")?;
        client.add_target(&Target::pid(pid.parse()?).label("service", name))?;
    }

    let (pprof, second) = (Report::builder(Format::Pprof), Duration::from_secs(1));
    while !reader.is_finished() {
        for profile in pprof.profiles(&mut reader, &mut symbolizer, "service", second)? {
            fs::write("draft", profile.data)?;
            fs::rename("draft", format!("{}.{}.pb.gz", profile.value, profile.start_ns))?;
        }
        reader.commit()?;
    }
    println!("{} lost", reader.totals().lost);
    Ok(())
}
