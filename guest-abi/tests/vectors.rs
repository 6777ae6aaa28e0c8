//! The vectors, natively.

mod runner;

#[test]
fn natively() {
    runner::check_all(&|| {
        let mut session = reseal_guest_abi::Session::default();
        Box::new(move |request| session.handle(request))
    });
}
