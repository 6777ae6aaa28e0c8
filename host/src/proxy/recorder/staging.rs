//! Turns an exchange into steps of a run, and notes what the index needs of each.

use reseal_kernel::{Aside, Block, Event, Exchange, Payload, Provenance, Role};
use reseal_wire::Response;

use super::{AnsweredAside, placement::Placement};
use crate::{
    Result, Run,
    proxy::{
        identity::Identity,
        index::{ExchangeFacts, Facts, MessageFacts},
        request::ReplyRequest,
    },
    record::{exchange::cut, journal::Timing},
};

/// The payloads of one event.
#[derive(Default)]
struct Payloads {
    blocks: Vec<Block>,
}

impl Payloads {
    fn add(&mut self, text: &str) -> Payload {
        let (payload, block) = Payload::new(text.as_bytes(), None);
        self.blocks.push(block);
        payload
    }

    /// Gives the exchange, and its cutouts.
    fn add_exchange(&mut self, bodies: [&str; 2], repeat: u64, is_cut: bool) -> (Exchange, Vec<Payload>) {
        let mut cutouts = Vec::new();
        let [request, response] =
            bodies.map(|body| if is_cut { self.add(&cut(body, &mut cutouts)) } else { self.add(body) });
        (Exchange::new(request, response, repeat), cutouts.into_iter().map(|value| self.add(value)).collect())
    }
}

/// How a reply is sealed, beyond what it says.
pub(super) struct Sealing {
    /// How many equal requests came before it.
    pub(super) repeat: u64,
    /// The step that its first new message follows, unless that is the run's latest message.
    pub(super) follows: Option<u64>,
    /// Whether large values are cut out.
    pub(super) is_cut: bool,
}

fn stage(run: &mut Run, event: Event, payloads: Payloads) -> Result<Facts> {
    let parent = Some(run.head.root);
    run.stage(event, payloads.blocks)?;
    Ok(Facts { root: run.head.root, parent, step: run.status().step, message: None, exchange: None })
}

/// Stages the new messages of a request, and then its reply.
pub(super) fn stage_reply(
    run: &mut Run,
    request: &ReplyRequest,
    placement: &Placement<'_>,
    response: &Response,
    Sealing { repeat, mut follows, is_cut }: Sealing,
) -> Result<Vec<Facts>> {
    let api = request.api;
    run.remarks.took = Some(Timing::since(request.arrived));
    let mut next_provenance = |identity: Identity| {
        let mut provenance = Provenance::default();
        provenance.api = api;
        provenance.follows = follows.take();
        let facts = MessageFacts { api, identity, follows: provenance.follows };
        (provenance, Some(facts))
    };
    let mut steps = Vec::new();
    for new in &placement.new_messages {
        let mut payloads = Payloads::default();
        let (provenance, message) = next_provenance(new.identity);
        let event = Event::observed_from(provenance, new.role, payloads.add(&new.text), None);
        steps.push(Facts { message, ..stage(run, event, payloads)? });
    }

    let mut payloads = Payloads::default();
    let reply = payloads.add(&response.message);
    let (exchange, cutouts) = payloads.add_exchange([&request.envelope, &response.envelope], repeat, is_cut);
    let (mut provenance, message) = next_provenance(Identity::of_message(api, &response.message));
    provenance.cutouts = cutouts;
    provenance.rewritten = placement.rewritten.iter().map(|(position, text)| (*position, payloads.add(text))).collect();
    let event = Event::observed_from(provenance, Role::Assistant, reply, Some(exchange));
    let exchange = Some(ExchangeFacts::of_reply(api, (&request.envelope, &request.parameters), response, repeat));
    steps.push(Facts { message, exchange, ..stage(run, event, payloads)? });
    Ok(steps)
}

pub(super) fn stage_aside(run: &mut Run, aside: &AnsweredAside<'_>, repeat: u64) -> Result<Vec<Facts>> {
    let mut payloads = Payloads::default();
    // A zero byte marks a cutout. JSON never has one, but the body of an error need not be JSON.
    let body = aside.body.replace('\0', "\u{fffd}");
    let (exchange, cutouts) = payloads.add_exchange([&aside.request.body, &body], repeat, true);
    let mut sealed = Aside::new(payloads.add(&aside.request.route), aside.status, exchange);
    sealed.cutouts = cutouts;
    let exchange = Some(ExchangeFacts::of_aside(aside.request.identity, aside.status, repeat));
    Ok(vec![Facts { exchange, ..stage(run, Event::Aside(Box::new(sealed)), payloads)? }])
}

/// The facts of a run's latest step, which has neither a message nor an exchange.
pub(super) fn bare_facts(run: &Run) -> Facts {
    let checkpoint = run.checkpoint();
    Facts { root: run.head.root, parent: checkpoint.parent, step: checkpoint.step, message: None, exchange: None }
}
