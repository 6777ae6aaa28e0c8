//! A block that is read must be the one encoding of its value, and restoring from it must not panic.
#![no_main]

use reseal::kernel::{Agent, Block, Blocks, Checkpoint, Codec, LocalTools, Plan, Spec};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (block, mut blocks) = (Block::new(Codec::DagCbor, bytes.into()), Blocks::new());
    _ = Agent::start(blocks.insert(block.clone()), &blocks, LocalTools::new());
    let Ok(mut checkpoint) = block.decode::<Checkpoint>() else { return };
    assert_eq!(Block::encode(&checkpoint).as_ref(), Ok(&block));

    // Under a definition that exists, any state at all can be restored and moved.
    let Ok(sound) = Agent::create(&Spec::default(), &mut blocks) else { return };
    (checkpoint.definition, checkpoint.parent, checkpoint.memory) = (sound.checkpoint().definition, None, None);
    let Ok(root) = Block::encode(&checkpoint).map(|block| blocks.insert(block)) else { return };
    _ = Plan::at(root, None, &blocks);
    if let Ok(mut agent) = Agent::restore(root, &blocks, LocalTools::new()) {
        _ = agent.status("", &blocks);
        _ = agent.feed(checkpoint.event, &blocks);
    }
});
