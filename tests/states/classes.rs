//! Classification, over every kind, status and phase.

use std::collections::BTreeSet;

use mcp_tether::{
    Failure, FailureKind,
    policy::{Phase, classify},
};

use crate::{
    kinds::{self, PHASES, promised_class},
    manual,
};

#[test]
fn every_kind_and_every_status_has_its_class_in_every_phase() {
    for kind in kinds::all().into_iter().chain((0..=u16::MAX).map(FailureKind::Status)) {
        let failure = Failure::new(kind, "");
        for phase in PHASES {
            assert_eq!(classify(&failure, phase), promised_class(kind, phase), "{kind:?}");
        }
    }
}

#[test]
fn the_manual_lists_exactly_the_auth_and_permanent_kinds() {
    let rows: Vec<_> = manual::table("| Class | Kinds |").collect();
    for class in ["Auth", "Permanent"] {
        let cells = rows.iter().find(|cells| cells[0] == class).unwrap();
        let listed: BTreeSet<_> = manual::quoted(cells[1]).map(str::to_owned).collect();
        let class_of = |kind| classify(&Failure::new(kind, ""), Phase::FirstContact);
        let kinds =
            kinds::all().into_iter().filter(|kind| format!("{:?}", class_of(*kind)) == class);
        assert_eq!(listed, kinds.map(|kind| format!("{kind:?}")).collect());
    }
}
