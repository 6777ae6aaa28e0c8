//! Times Reseal beside floors and peers that are measured in the same run. `benches/run.sh` runs all of it.

mod agent;
mod clock;
mod engines;
mod growth;
mod instructions;
mod listing;
mod open_calls;
mod proxy;
mod records;
mod scaling;
mod sizes;
mod steps;
mod timing;
mod workload;
mod workspace;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    // Or the first seconds would time the code of the baseline compiler.
    reseal::Engine::wasm().optimise()?;
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["steps", count] => steps::compare(count.parse()?),
        ["growth", count, plot] => growth::measure(count.parse()?, plot.as_ref()),
        ["scaling"] => scaling::compare(),
        ["engines"] => engines::compare(),
        ["workspace"] => workspace::compare(),
        ["listing", count] => listing::compare(count.parse()?),
        ["proxy"] => proxy::compare(),
        ["calls"] => open_calls::compare(),
        ["replay", count, release_1] => records::replay(count.parse()?, release_1.as_ref()),
        ["start", release_1] => records::first_start(release_1.as_ref()),
        ["export", count, bundle] => records::export(count.parse()?, bundle.as_ref()),
        ["conversations", file] => sizes::conversations(file.as_ref()),
        ["memory"] => sizes::memory(),
        ["instructions"] => instructions::count(),
        ["work", kind, count] => instructions::work(kind, count.parse()?),
        ["workload", count] => Ok(serde_json::to_writer(std::io::stdout(), &workload::as_json(count.parse()?))?),
        _ => Err("name a benchmark; benches/run.sh lists them".into()),
    }
}
