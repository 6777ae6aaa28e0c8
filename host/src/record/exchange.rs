//! A request and its response, as a proxy sealed them.
//!
//! Requests repeat their tools and their prompt, and some responses repeat those too. So each large value is *cut out*
//! into a payload of its own, which the store then holds once, and a zero byte marks its place. JSON never has that byte.

use reseal_kernel::{Api, Event, Exchange, Payload};
use reseal_wire::json::Raw;

use crate::{Error, ErrorKind, Result, Source};

/// The status of an aside whose client left before the response was whole.
pub(crate) const ABANDONED: u16 = 0;
const CUT_MARK: char = '\0';
/// A link and a row of the store take about a fifth of this.
const CUTOUT_BYTES_MIN: usize = 512;
/// A longer list is cut out whole, so that the links fit in a checkpoint.
const ITEMS_CUT_MAX: usize = 2000;
/// Twice the largest body that the proxy takes.
const JOINED_BYTES_MAX: u64 = 128 << 20;

/// Cuts the large members out of a JSON object, and gives what is left of it. They are added to `cutouts`.
///
/// The items of a list may change one at a time, so each is cut out on its own. Tools change together.
pub(crate) fn cut<'a>(json: &'a str, cutouts: &mut Vec<&'a str>) -> String {
    let mut rest = String::new();
    let mut copied_to = 0;
    for (key, member) in Raw::parse(json).members() {
        let is_cut_by_item = member.is_list() && key != "tools" && member.items().count() <= ITEMS_CUT_MAX;
        let values: Vec<Raw<'a>> = if is_cut_by_item { member.items().collect() } else { vec![member] };
        for value in values.into_iter().filter_map(Raw::json).filter(|value| value.len() >= CUTOUT_BYTES_MIN) {
            let start = value.as_ptr() as usize - json.as_ptr() as usize;
            rest.push_str(&json[copied_to..start]);
            rest.push(CUT_MARK);
            copied_to = start + value.len();
            cutouts.push(value);
        }
    }
    rest + &json[copied_to..]
}

/// The exchange of one event.
pub(crate) struct SealedExchange<'a> {
    pub(crate) api: Api,
    pub(crate) links: Exchange,
    cutouts: &'a [Payload],
}

impl<'a> SealedExchange<'a> {
    pub(crate) fn of(event: &'a Event) -> Option<Self> {
        match event {
            Event::Observed { exchange: Some(links), provenance, .. } => {
                Some(Self { api: provenance.api, links: *links, cutouts: &provenance.cutouts })
            }
            Event::Aside(aside) => Some(Self { api: Api::Chat, links: aside.exchange, cutouts: &aside.cutouts }),
            _ => None,
        }
    }

    /// The request, or `None` if any of it was erased.
    pub(crate) fn request(&self, source: &dyn Source) -> Result<Option<String>> {
        join(source, self.links.request, |count| self.cutouts.get(..count))
    }

    /// The response, or `None` if any of it was erased.
    pub(crate) fn response(&self, source: &dyn Source) -> Result<Option<String>> {
        join(source, self.links.response, |count| self.cutouts.get(self.cutouts.len().checked_sub(count)?..))
    }
}

/// Puts the cutouts back. `choose` is told how many there are.
fn join<'a>(
    source: &dyn Source,
    rest: Payload,
    choose: impl Fn(usize) -> Option<&'a [Payload]>,
) -> Result<Option<String>> {
    let Some(rest) = source.text(rest)? else { return Ok(None) };
    let cutouts = choose(rest.matches(CUT_MARK).count());
    // A forged step could link one large payload many times.
    let is_bounded = |cutouts: &&[Payload]| {
        cutouts.iter().map(Payload::content_bytes).fold(0, u64::saturating_add) <= JOINED_BYTES_MAX
    };
    let Some(cutouts) = cutouts.filter(is_bounded) else {
        return Err(
            Error::new(ErrorKind::Damaged, "an exchange does not fit its cutouts").with_hint("get a sound copy")
        );
    };
    let mut pieces = rest.split(CUT_MARK);
    let mut joined = String::from(pieces.next().unwrap_or_default());
    for (cutout, piece) in cutouts.iter().zip(pieces) {
        let Some(value) = source.text(*cutout)? else { return Ok(None) };
        joined.extend([&value, piece]);
    }
    Ok(Some(joined))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_members_and_items_are_cut_out_and_tools_stay_together() {
        let long = format!("\"{}\"", "x".repeat(CUTOUT_BYTES_MIN));
        let json = format!(r#"{{"system":["short",{long}],"id":7,"tools":[{long},{long}]}}"#);
        let mut cutouts = Vec::new();
        assert_eq!(cut(&json, &mut cutouts), "{\"system\":[\"short\",\0],\"id\":7,\"tools\":\0}");
        assert_eq!(cutouts, [long.clone(), format!("[{long},{long}]")]);
    }
}
