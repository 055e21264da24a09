//! Who `weft serve` answers.

use crate::served::*;
use crate::support::*;

const MODELS: &str = "/v1/models";

#[test]
fn a_key_is_needed_for_all_but_health_and_never_logged() {
    let mut command = Served::command(&["llama"]);
    for mut served in [Served::new(&["llama", "--api-key=sesame"]), Served::of(command.env("WEFT_API_KEY", "sesame"))] {
        for header in ["", "authorization: Bearer sesam\r\n", "authorization: Basic sesame\r\n"] {
            for path in [MODELS, "/metrics", "/other"] {
                assert_eq!(served.get(path, header).error(), (401, "invalid_api_key".into()));
            }
        }
        assert_eq!(served.post(CHAT, &question()).status, 401);
        assert_eq!(served.get("/health", "").status, 200);
        assert_eq!(served.get(MODELS, "Authorization: bearer sesame\r\n").status, 200);
        served.wait_for("200 ");
        assert!(!served.log.contains("sesam"));
    }
}

#[test]
fn a_foreign_origin_or_host_is_forbidden_unless_it_is_named() {
    let served = Served::new(&["llama", "--allow-origin=https://App.example/"]);
    for (headers, status) in [
        ("host: localhost:1", 200),
        ("host: 127.0.0.1", 200),
        ("host: [::1]:8080", 200),
        ("host: app.example", 200),
        ("host: other.example:8080", 403),
        ("host: localhost.other.example", 403),
        ("host: other.example@localhost", 403),
        ("origin: https://app.example", 200),
        ("origin: http://app.example", 403),
        ("origin: https://app.example.other.example", 403),
        ("origin: null", 403),
        ("host: localhost:1\r\norigin: http://localhost:1", 200),
        ("host: localhost:1\r\norigin: http://localhost:2", 403),
    ] {
        let reply = served.get(MODELS, &format!("{headers}\r\n"));
        let is_shared = reply.head.contains("access-control-allow-origin");
        assert_eq!((reply.status, is_shared), (status, status == 200 && headers.contains("origin")), "{headers}");
    }
    let asking = "origin: https://app.example\r\naccess-control-request-method: POST\r\n\
                  access-control-request-headers: authorization\r\n";
    let preflight = Reply::read(served.send(&format!("OPTIONS {CHAT}"), asking, ""));
    assert_eq!(preflight.status, 204);
    assert_mentions(preflight.head, "access-control-allow-headers: authorization");
}

#[test]
fn listening_beyond_loopback_without_a_key_gets_a_warning() {
    let open = Served::new(&["llama", "--host=0.0.0.0"]);
    assert_mentions(&open.log, "warning: anyone who can reach");
    assert_eq!(open.get(MODELS, "host: desk.example\r\n").status, 200);
    assert_eq!(open.get(MODELS, "host: desk.example\r\norigin: http://desk.example\r\n").status, 403);
    for flags in [&["llama"][..], &["llama", "--host=0.0.0.0", "--api-key=k"]] {
        assert!(!Served::new(flags).log.contains("warning"));
    }
    let taken = run(weft().args(["serve", "llama", &format!("--port={}", open.client.0)]));
    assert_mentions(taken.error(), "cannot listen on");
}
