//! Several requests to one model. What each must answer is what a model that is not shared answers.

use crate::state::exact;
use crate::support::*;
use futures_util::future::{join, join_all};
use std::pin::pin;
use std::task::{Context, Waker};
use weft_llm::internals::engine::bench::{rows_run, slot_bytes, steps_run};
use weft_llm::internals::random::Random;
use weft_llm::{
    Answer, Backend, ErrorKind, GenerateOptions, Image, LoadOptions, Message, Model, Part, Pooling, SharedModel,
};

/// Attention, a recurrence beside attention, and a sliding window.
const KINDS: [&str; 3] = ["llama", "qwen35", "gemma3"];

type Request = (Vec<Message>, GenerateOptions);

fn sized(backend: Backend, context: u32) -> LoadOptions {
    let mut options = exact(backend);
    options.context = Some(context);
    options
}

fn model(name: &str, options: &LoadOptions) -> Model {
    load_on_shared_device(container(name), options)
}

fn request(index: u32, tokens: u32) -> Request {
    (vec![Message::user(format!("{index}: {}", "Warp or weft? ".repeat(index as usize % 4)))], endless(tokens))
}

fn alone(name: &str, requests: &[Request]) -> Vec<String> {
    let mut options = exact(Backend::Cpu);
    options.context = (name != "gpt2").then_some(2048);
    let mut model = model(name, &options);
    let answer = |(messages, options): &Request| {
        model.rewind(0).unwrap();
        block_on(model.chat(messages, options).unwrap().text()).unwrap()
    };
    requests.iter().map(answer).collect()
}

fn start(shared: &SharedModel, (messages, options): &Request) -> Answer {
    block_on(shared.chat(messages, options)).unwrap()
}

fn read(answer: &mut Answer) -> String {
    block_on(answer.text()).unwrap()
}

fn together(shared: &SharedModel, requests: &[Request]) -> Vec<String> {
    Vec::from_iter(requests.iter().map(|request| start(shared, request))).iter_mut().map(read).collect()
}

fn count(shared: &SharedModel, count: fn(&Model) -> usize) -> usize {
    count(&block_on(shared.exclusive()).unwrap())
}

fn poll(future: impl Future, times: u32) {
    let mut future = pin!(future);
    (0..times).find(|_| future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready());
}

#[test]
fn eight_greedy_requests_share_their_steps_and_answer_as_they_would_alone() {
    let requests = Vec::from_iter((0..8).map(|index| request(index, 24 - index)));
    for name in KINDS {
        let expected = alone(name, &requests);
        assert!(expected.windows(2).any(|pair| !pair[0].starts_with(&pair[1])), "{name} answers all alike");
        for backend in [Backend::Cpu, Backend::Gpu] {
            let shared = model(name, &sized(backend, 1024)).share();
            assert_eq!(together(&shared, &requests), expected, "{name} on {backend:?}");
            // One after another, they would take 164.
            assert!(count(&shared, steps_run) < 50, "{name} on {backend:?}");
        }
    }
}

#[test]
fn every_family_keeps_the_seed_and_penalties_of_each_request_apart() {
    let mut requests = Vec::from_iter((0..5).map(|index| request(index, 10)));
    for (index, (_, options)) in (0u8..).zip(&mut requests) {
        options.temperature = 0.3 * f32::from(index);
        options.seed = Some(index.into());
        options.repetition_penalty = 1.0 + 0.2 * f32::from(index);
        options.frequency_penalty = 0.5;
    }
    for name in FIXTURES {
        assert_eq!(together(&model(name, &exact(Backend::Cpu)).share(), &requests), alone(name, &requests), "{name}");
    }
    assert_eq!(together(&model("llama", &sized(Backend::Gpu, 1024)).share(), &requests), alone("llama", &requests));
}

#[test]
fn a_system_prompt_of_500_tokens_is_computed_once() {
    let system = "The weaver's loom is never idle. ".repeat(28);
    let ask = |index| (vec![Message::system(&system), Message::user(format!("{index} threads?"))], endless(6));
    let requests = Vec::from_iter((1..=6).map(ask));
    for (name, backend) in KINDS.map(|name| (name, Backend::Cpu)).into_iter().chain([("qwen35", Backend::Gpu)]) {
        let expected = alone(name, &requests);
        let model = model(name, &sized(backend, 2048));
        let common = model.tokenize(system.trim()).unwrap().len() as u32;
        let shared = model.share();
        assert!(common >= 500, "{common}");
        // Four at once, of which three wait for the first, and then two in turn.
        let mut answers = Vec::from_iter(requests[..4].iter().map(|request| start(&shared, request)));
        let mut texts = Vec::from_iter(answers.iter_mut().map(read));
        for request in &requests[4..] {
            answers.push(start(&shared, request));
            texts.extend(answers.last_mut().map(read));
        }
        assert_eq!(texts, expected, "{name} on {backend:?}");
        let usages = Vec::from_iter(answers.iter().map(Answer::usage));
        assert!(usages[1..].iter().all(|usage| usage.cached_tokens >= common), "{name}: {usages:?}");
        let own: u32 = usages.iter().map(|usage| usage.prompt_tokens - usage.cached_tokens + 5).sum();
        assert_eq!(count(&shared, rows_run), own as usize, "{name} on {backend:?}");
    }
}

#[test]
fn a_stream_goes_on_while_a_long_prompt_is_computed() {
    let shared = model("llama", &sized(Backend::Cpu, 2048)).share();
    let mut stream = start(&shared, &request(1, 200));
    block_on(stream.next()).unwrap();
    let before = stream.usage().completion_tokens;
    let mut long = start(&shared, &(vec![Message::user("Thread the loom. ".repeat(100))], endless(1)));
    read(&mut long);
    block_on(stream.next()).unwrap();
    assert!(long.usage().prompt_tokens > 800);
    assert!(stream.usage().completion_tokens - before >= long.usage().prompt_tokens / 32);
}

#[test]
fn requests_that_outgrow_the_cache_together_take_turns() {
    let requests = Vec::from_iter((0..6).map(|index| request(index, 110)));
    for (name, backend) in KINDS.map(|name| (name, Backend::Cpu)).into_iter().chain([("llama", Backend::Gpu)]) {
        let shared = model(name, &sized(backend, 256)).share();
        assert_eq!(together(&shared, &requests), alone(name, &requests), "{name} on {backend:?}");
    }
}

#[test]
fn aborts_at_any_moment_leave_the_other_answers_whole() {
    let system = |index: u32| Message::system(format!("{index} looms are idle. ").repeat(8));
    let ask = |index| ([vec![system(index % 2)], request(index, 0).0].concat(), endless(3 + 5 * index));
    let requests = Vec::from_iter((0..8).map(ask));
    for (name, backend, rounds) in
        KINDS.map(|name| (name, Backend::Cpu, 300)).into_iter().chain([("qwen35", Backend::Gpu, 60)])
    {
        let expected = alone(name, &requests);
        let mut options = sized(backend, 640);
        let mut random = Random::new(7);
        let slot = slot_bytes(&model(name, &exact(Backend::Cpu)));
        options.state_memory = Some(7 * slot);
        let shared = model(name, &options).share();
        let mut open = Vec::new();
        let mut whole = 0;
        for _ in 0..rounds {
            let index = random.below(8) as usize;
            let at = random.below(open.len().max(1) as u32) as usize;
            match random.below(8) {
                _ if open.len() < 3 => open.push((index, start(&shared, &requests[index]), String::new())),
                0..=2 => open.push((index, start(&shared, &requests[index]), String::new())),
                3 => drop(open.swap_remove(at)),
                4 => poll(shared.exclusive(), random.below(6)),
                5 => {
                    let (_, answer, text) = &mut open[at];
                    poll(async { *text += &answer.next().await.unwrap().unwrap_or_default() }, random.below(9));
                }
                _ => {
                    let (index, mut answer, text) = open.swap_remove(at);
                    assert_eq!(text + &read(&mut answer), expected[index], "{name} on {backend:?}");
                    whole += 1;
                }
            }
        }
        assert!(whole >= rounds / 10);
    }
}

#[test]
fn the_queue_is_bounded_and_a_bad_request_harms_no_other() {
    let shared = model("llama", &sized(Backend::Cpu, 256)).share();
    let asked = request(1, 4);
    let refusal = |request: &Request| block_on(shared.chat(&request.0, &request.1)).err().unwrap().kind();
    let mut answers = vec![start(&shared, &asked)];
    assert_eq!(refusal(&(vec![Message::user("loom ".repeat(300))], endless(1))), ErrorKind::ContextFull);
    answers.extend((1..256).map(|_| start(&shared, &asked)));
    assert_eq!(refusal(&asked), ErrorKind::Busy);
    answers.truncate(2);
    answers.push(start(&shared, &asked));
    assert_eq!(Vec::from_iter(answers.iter_mut().map(read)), alone("llama", &[asked.clone(), asked.clone(), asked]));

    let mut options = exact(Backend::Cpu);
    options.concurrency = Some(0);
    assert_mentions(load_container(container("llama"), &options).err().unwrap(), "from 1 to 32, not 0");
}

#[test]
fn exclusive_use_waits_for_unread_answers_and_selects_the_last() {
    let requests = [request(1, 5), request(2, 9)];
    let shared = model("qwen35", &exact(Backend::Cpu)).share();
    let mut answers = requests.each_ref().map(|request| start(&shared, request));
    let mut own = block_on(shared.exclusive()).unwrap();
    let length = own.tokens().len();
    let saved = block_on(own.save_state()).unwrap();
    drop(own);
    assert_eq!(answers.each_mut().map(read)[..], alone("qwen35", &requests));
    assert_eq!(length as u32, answers[1].usage().prompt_tokens + 9);

    let other = model("qwen35", &exact(Backend::Cpu)).share();
    block_on(block_on(other.exclusive()).unwrap().load_state(&saved)).unwrap();
    let mut again = start(&other, &requests[1]);
    assert_eq!(read(&mut again), alone("qwen35", &requests)[1]);
    assert!(again.usage().cached_tokens > 0);
}

#[test]
fn threads_share_a_model() {
    let requests = Vec::from_iter((0..6).map(|index| request(index, 12)));
    let shared = model("llama", &sized(Backend::Gpu, 1024)).share();
    let threads = requests.iter().cloned().map(|request| {
        let shared = shared.clone();
        // The futures can move between threads too.
        let answering = async move { shared.chat(&request.0, &request.1).await?.text().await };
        std::thread::spawn(|| block_on(answering).unwrap())
    });
    let texts = Vec::from_iter(Vec::from_iter(threads).into_iter().map(|thread| thread.join().unwrap()));
    assert_eq!(texts, alone("llama", &requests));
}

#[test]
fn pictures_of_different_requests_stay_apart() {
    let mut own = model("qwen3vl", &sized(Backend::Cpu, 2048));
    let mut seeing = load(&fixture("qwen3vl"), &exact(Backend::Cpu));
    let requests = ["vision/tall.png", "images/narrow.png"].map(|file| {
        let picture = block_on(seeing.encode_image(&Image::open(fixture(file)).unwrap())).unwrap();
        (vec![Message::user_parts(vec![Part::Image(picture), Part::Text("What?".into())])], endless(12))
    });
    let expected = requests.each_ref().map(|(messages, options)| block_on(own.chat(messages, options).unwrap().text()));
    let expected = expected.map(Result::unwrap);
    assert_ne!(expected[0], expected[1]);
    assert_eq!(together(&model("qwen3vl", &sized(Backend::Cpu, 2048)).share(), &requests), expected);
}

#[test]
fn embeddings_take_their_steps_between_those_of_running_answers() {
    let requests = [request(1, 150), request(2, 150)];
    let long = "Thread the loom. ".repeat(25);
    let texts = ["warp", &long, &long, "weft"];
    for (name, backend) in KINDS.map(|name| (name, Backend::Cpu)).into_iter().chain([("qwen35", Backend::Gpu)]) {
        let mut options = sized(Backend::Cpu, 1024);
        options.pooling = Some(Pooling::Mean);
        let expected = block_on(model(name, &options).embed(&texts)).unwrap();
        options.backend = backend;
        let shared = model(name, &options).share();
        let mut answers = requests.each_ref().map(|request| start(&shared, request));
        let first = block_on(answers[0].next()).unwrap().unwrap();
        let vectors = block_on(shared.embed(&texts)).unwrap();
        assert_close(&vectors.concat(), &expected.concat(), 1e-6, name);

        let second = block_on(answers[0].next()).unwrap().unwrap();
        let written = answers[0].usage().completion_tokens;
        assert!((5..60).contains(&written), "{name} on {backend:?} had {written} tokens by then");
        let whole = [first + &second + &read(&mut answers[0]), read(&mut answers[1])];
        assert_eq!(whole[..], alone(name, &requests), "{name} on {backend:?}");
    }
}

#[test]
fn an_embedding_that_answers_leave_no_room_for_waits_and_is_still_right() {
    let requests = [request(1, 90), request(2, 90)];
    let texts = ["Thread the loom. ".repeat(14)];
    for name in KINDS {
        let mut options = sized(Backend::Cpu, 256);
        options.pooling = Some(Pooling::Mean);
        options.state_memory = Some(0);
        let expected = block_on(model(name, &options).embed(&texts)).unwrap();
        let shared = model(name, &options).share();
        let mut answers = requests.each_ref().map(|request| start(&shared, request));
        // One that is dropped halfway leaves nothing behind.
        poll(shared.embed(&texts), 6);
        assert_close(&block_on(shared.embed(&texts)).unwrap()[0], &expected[0], 1e-6, name);
        assert_eq!(answers.each_mut().map(read)[..], alone(name, &requests), "{name}");
    }
}

#[test]
fn more_embeddings_than_the_queue_takes_answers_all_end_and_an_exclusive_call_waits_for_them() {
    let shared = model("bert", &exact(Backend::Cpu)).share();
    let expected = block_on(model("bert", &exact(Backend::Cpu)).embed(&["we the"])).unwrap();
    let mut embeddings = Vec::from_iter((0..300).map(|_| Box::pin(shared.embed(&["we the"]))));
    // A call takes its place when it is first polled.
    embeddings.iter_mut().for_each(|embedding| poll(embedding, 1));
    let (vectors, rows) = block_on(join(join_all(embeddings), async { rows_run(&shared.exclusive().await.unwrap()) }));
    assert!(vectors.into_iter().all(|vector| vector.unwrap() == expected));
    assert_eq!(rows, count(&shared, rows_run));
    assert!(rows >= 600);
}

#[test]
fn a_picture_is_encoded_while_an_answer_is_being_written() {
    let image = Image::open(fixture("vision/tall.png")).unwrap();
    let options = sized(Backend::Cpu, 2048);
    let expected = block_on(load(&fixture("qwen3vl"), &options).encode_image(&image)).unwrap();
    let shared = load(&fixture("qwen3vl"), &options).share();
    let mut answer = start(&shared, &request(1, 100));
    let first = block_on(answer.next()).unwrap().unwrap();
    let (one, other) = block_on(join(shared.encode_image(&image), shared.encode_image(&image)));
    assert_eq!([one.unwrap(), other.unwrap()], [expected.clone(), expected]);
    let second = block_on(answer.next()).unwrap().unwrap();
    assert!(answer.usage().completion_tokens < 50);
    assert_eq!([first + &second + &read(&mut answer)][..], alone("qwen3vl", &[request(1, 100)]));
}
