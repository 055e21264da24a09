//! Clients of `weft serve` that crowd it, stall or hang up, and its end.

use crate::served::*;
use crate::support::*;
use serde_json::{Value as Json, json};
use std::io::Read;
use std::net::TcpStream;

/// A recurrent model has room for an answer that no test outlasts.
fn with_places(count: u32) -> Served {
    Served::new(&["rwkv7/model.gguf", "--ctx=1000000", &format!("--concurrency={count}")])
}

fn endless(stream: bool) -> Json {
    let bans = json!({ "0": -100, "1": -100, "2": -100, "258": -100 });
    json!({ "prompt": "a", "logit_bias": bans, "stream": stream })
}

fn begun(served: &Served, request: &Json) -> TcpStream {
    let stream = served.start("/v1/completions", request);
    assert!(stream.peek(&mut [0]).unwrap() > 0);
    stream
}

#[test]
fn a_client_that_hangs_up_frees_its_place_whether_it_streams_or_waits() {
    let mut served = with_places(1);
    for is_streamed in [true, false] {
        let streams = [(); 2].map(|()| served.start("/v1/completions", &endless(is_streamed)));
        served.wait_for_metric("weft_requests_in_flight 2");
        drop(streams);
        assert_eq!(served.post(CHAT, &question()).content(), greedy_answer("rwkv7"));
        assert_mentions(served.wait_for("499 "), "the client hung up");
        served.wait_for_metric("weft_requests_in_flight 0");
    }
}

#[test]
fn a_client_that_does_not_read_holds_up_nobody() {
    let served = with_places(1);
    // Its answer is several times what a connection's buffers hold.
    let large = with(endless(true), json!({ "max_tokens": 300, "logprobs": 20, "model": "m".repeat(100_000) }));
    let unread = begun(&served, &large);
    assert_eq!(served.post(CHAT, &question()).content(), greedy_answer("rwkv7"));
    assert_eq!(Reply::read(unread).events().last(), Some(&"[DONE]"));
}

#[test]
fn a_full_queue_gives_429_and_the_server_recovers() {
    let served = with_places(1);
    let running = begun(&served, &endless(true));
    let waiting =
        Vec::from_iter((0..2).map(|_| served.start("/v1/completions", &with(endless(false), json!({ "n": 128 })))));
    served.wait_for_metric("weft_requests_in_flight 3");
    let refused = served.post(CHAT, &with(question(), json!({ "stream": true })));
    assert_eq!(refused.error(), (429, "rate_limit_exceeded".into()));
    assert_mentions(refused.head, "retry-after: 1");
    drop((running, waiting));
    served.wait_for_metric("weft_requests_in_flight 0");
    assert_eq!(served.post(CHAT, &question()).content(), greedy_answer("rwkv7"));
}

#[test]
fn answers_in_a_crowd_are_what_they_are_alone() {
    let served = Served::new(&["qwen35"]);
    let request = |index: usize| {
        let messages = json!([{ "role": "user", "content": format!("What is a weft? {}", index % 7) }]);
        with(question(), json!({ "messages": messages }))
    };
    let alone = Vec::from_iter((0..7).map(|index| served.post(CHAT, &request(index)).content()));
    let client = &served.client;
    std::thread::scope(|scope| {
        for first in 0..16 {
            let alone = &alone;
            scope.spawn(move || {
                for index in first..first + 6 {
                    if index % 3 == 0 {
                        let mut stream = client.start(CHAT, &with(request(index), json!({ "stream": true })));
                        stream.read_exact(&mut vec![0; 100 * (index % 4)]).unwrap();
                    } else {
                        assert_eq!(client.post(CHAT, &request(index)).content(), alone[index % 7]);
                    }
                }
            });
        }
    });
}

#[cfg(unix)]
#[test]
fn an_interrupt_lets_running_answers_end_and_a_second_one_does_not() {
    use rustix::process::{Pid, Signal, kill_process};
    let interrupt = |served: &Served| kill_process(Pid::from_child(&served.child), Signal::INT).unwrap();

    let mut served = with_places(1);
    let first = begun(&served, &endless(true));
    let queued = served.start(CHAT, &question());
    served.wait_for_metric("weft_requests_in_flight 2");
    let _idle = TcpStream::connect(("127.0.0.1", served.client.0)).unwrap();
    interrupt(&served);
    served.wait_for("stopping");
    drop(first);
    assert_eq!(Reply::read(queued).content(), greedy_answer("rwkv7"));
    assert_eq!(served.child.wait().unwrap().code(), Some(0));

    let mut served = with_places(1);
    let _running = begun(&served, &endless(true));
    interrupt(&served);
    served.wait_for("stopping");
    interrupt(&served);
    assert_eq!(served.child.wait().unwrap().code(), Some(130));
}
