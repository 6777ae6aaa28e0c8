//! The vectors, in wasmtime.

#[path = "../../../guest-abi/tests/runner/mod.rs"]
mod runner;

use reseal::{
    Engine,
    abi::{Answer, Bytes, Op, Request, Response},
};

use crate::support::{data, read_json};

#[test]
fn in_wasmtime() {
    let engine = Engine::wasm();
    engine.optimise().unwrap();
    runner::check_all(&|| {
        let mut instance = engine.instance().unwrap();
        Box::new(move |request| instance.call(request).unwrap())
    });
}

#[test]
#[ignore = "needs ../shared/data"]
fn public_data_the_guest_hashes_the_blake3_vectors() {
    let (mut instance, vectors) = (Engine::wasm().instance().unwrap(), read_json(data("blake3/test_vectors.json")));
    assert_eq!(vectors["cases"].as_array().unwrap().len(), 35);
    for case in vectors["cases"].as_array().unwrap() {
        let content = Bytes((0..case["input_len"].as_u64().unwrap()).map(|at| (at % 251) as u8).collect());
        let response = instance.call(Request { op: Op::Put { content, salt: None }, blocks: Vec::new() }).unwrap();
        let Response::Ok(Answer::Payload(payload)) = response else { panic!("{response:?}") };
        assert_eq!(data_encoding::HEXLOWER.encode(payload.cid().digest()), case["hash"].as_str().unwrap()[..64]);
    }
}
