//! A client of a real server.

use stackring::record::Record;
use stackring::{Client, ErrorKind, Event, Names, Target};
use testkit::{Deadline, Server};

use crate::{find_deep, read_to_end};

#[test]
fn the_owner_runs_the_server_and_two_readers_get_its_stream() {
    if !testkit::can_sample() {
        return;
    }
    let (server, process) = (Server::start(), testkit::deep(3));
    let mut client = Client::open(server.socket()).unwrap();
    let mut first = client.attach().unwrap();
    let mut second = Client::open(server.socket()).unwrap().attach_with_size(1 << 20).unwrap();

    client.set_names(Names::All).unwrap();

    let event = client.enable_event(&Event::cpu().frequency(250)).unwrap();
    let target = client.add_target(&Target::pid(process.pid()).tag(9)).unwrap();

    find_deep(&mut first);
    assert_eq!(first.event(event).unwrap().period(), 4_000_000);
    assert_eq!(first.target(target).unwrap().tag(), 9);
    assert!(client.counters().unwrap()["taken"] > 0);
    client.flush().unwrap();
    client.remove_target(target).unwrap();
    client.disable_event(event).unwrap();
    assert_eq!(client.disable_event(event).unwrap_err().kind(), ErrorKind::NotFound);
    client.stop().unwrap();
    assert_eq!(read_to_end(&mut first), read_to_end(&mut second));
}

/// An edge-triggered loop would wait for ever after an empty batch, as no edge is left to come.
#[test]
fn a_dead_server_is_an_error_before_any_batch_is_empty() {
    if !testkit::can_sample() {
        return;
    }
    let (server, deadline) = (Server::start(), Deadline::new());
    let mut reader = Client::open(server.socket()).unwrap().attach().unwrap();
    let is_watermark = |record: Record<'_>| matches!(record, Record::Watermark(_));

    while !reader.read().unwrap().unwrap().records().any(is_watermark) {
        deadline.check();
    }
    drop(server);

    let error = loop {
        match reader.try_read() {
            Ok(batch) => assert!(!batch.unwrap().is_empty()),
            Err(error) => break error,
        }
    };
    assert_eq!(error.kind(), ErrorKind::CutShort);
}

#[test]
fn a_missing_server_comes_with_the_remedy() {
    let error = Client::open(testkit::scratch()).unwrap_err();

    assert_eq!(error.kind(), ErrorKind::NotFound);
    assert!(error.to_string().contains("stackring serve"));
}
