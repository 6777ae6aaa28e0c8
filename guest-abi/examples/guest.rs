//! The stock guest, which the `reseal` crate embeds.

reseal_guest_abi::export_guest!(reseal_guest_abi::kernel::LocalTools::new());
