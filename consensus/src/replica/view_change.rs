//! C4, the view change: members report what they saw prepared, and a quorum of reports opens the next view.
//!
//! A member asks for a view only when the one before timed out while open, or when more than f weight asks. So nobody
//! runs ahead alone, and the member in the highest view always holds a proof that brings the rest within one of it.

use std::collections::BTreeMap;

use sherd_primitives::{Hash, MemberIndex, Millis};

use super::{Candidate, Replica, Round};
use crate::{Block, Certified, Lock, Message, Ordering, Prepared, Report, View, ViewProof};

impl<B: Block> Replica<B> {
    /// Stops voting below `view`, and tells everyone.
    pub(super) fn ask_for_view(&mut self, now: Millis, view: View) {
        self.leave_for(view);
        self.speak(now);
    }

    fn leave_for(&mut self, view: View) {
        let voted = self.record.voted.take();
        if self.record.view == 0 && self.record.prepared.is_none() && self.committee.has_fast_path() {
            // C8: with the others' votes, this one may have decided the block.
            self.record.prepared = voted.map(Certified::by_nobody);
        }
        self.record.view = view;
        self.unsaved = true;
        self.round = Round::new();
    }

    /// Reports to everyone while the view is closed, and then only to its leader, who may have missed it.
    pub(super) fn send_report(&mut self, now: Millis) {
        let (height, view, leader) = (self.height(), self.record.view, self.leader());
        let held = self.record.prepared.as_ref();
        let prepared = held.map(|held| Prepared { block: held.block.hash(), certificate: held.certificate.clone() });
        if prepared.as_ref().is_some_and(|prepared| prepared.certificate.view == view) {
            // Only a restarted member gets here. This view is well under way, and its block is being judged again.
            return;
        }
        let lock = prepared.as_ref().map_or(Lock::None, Prepared::lock);
        let digest = Report::<B>::digest(&self.committee, height, view, lock);
        let opening = self.record.opening.clone();
        let bare = Report { height, view, prepared, block: None, signature: self.signer.sign(&digest), opening };
        let full = Report { block: held.map(|held| held.block.clone()), ..bare.clone() };
        if !self.is_open() {
            self.send(self.others().filter(|&member| member != leader), Message::Report(Box::new(bare)));
        }
        self.send([leader], Message::Report(Box::new(full.clone())));
        self.keep_report(self.me, full);
        self.weigh_reports(now);
    }

    pub(super) fn on_report(&mut self, now: Millis, from: MemberIndex, mut report: Report<B>) {
        let for_leader = self.leader_of(report.view) == self.me;
        let supplied = report.block.as_ref().map(Block::hash) == report.lock().block();
        if !report.lock().fits(&self.committee, report.view) {
            return self.blame(from, "sent a malformed report");
        }
        // One node can hold several seats, so this may be an honest member's copy for another of them.
        if for_leader && !supplied {
            return;
        }
        if let Some(proof) = report.opening.take().filter(|proof| self.would_open(proof.view)) {
            if !proof.holds(&self.committee, self.height()) {
                return self.blame(from, "forged a view-change proof");
            }
            self.open_view(now, proof);
            self.speak(now);
        }
        if self.reports.get(&from).is_none_or(|known| known.view < report.view) {
            report.block = report.block.filter(|_| for_leader);
            self.keep_report(from, report);
            self.weigh_reports(now);
        }
    }

    fn keep_report(&mut self, member: MemberIndex, report: Report<B>) {
        self.drop_report(member);
        *self.asking.entry(report.view).or_default() += self.committee.weigh([member]);
        self.reports.insert(member, report);
    }

    pub(super) fn drop_report(&mut self, member: MemberIndex) {
        let Some(report) = self.reports.remove(&member) else { return };
        let rest = self.asking.remove(&report.view).unwrap_or(0) - self.committee.weigh([member]);
        self.asking.extend((rest > 0).then_some((report.view, rest)));
    }

    fn weigh_reports(&mut self, now: Millis) {
        if let Some(view) = self.view_that_an_honest_member_asks_for().filter(|&view| view > self.record.view) {
            return self.ask_for_view(now, view);
        }
        if !self.is_open()
            && let Some(proof) = self.prove_view()
        {
            self.open_view(now, proof);
        }
        self.take_up_required_block();
        // A liar can open the view with a proof of a block that only it has. Any other proof serves the leader as well.
        if self.lacks_required_block()
            && let Some(proof) = self.prove_view()
        {
            (self.record.opening, self.unsaved) = (Some(proof), true);
            self.take_up_required_block();
        }
    }

    pub(super) fn required_block(&self) -> Option<Hash> {
        self.record.opening.as_ref()?.required(&self.committee)
    }

    fn lacks_required_block(&self) -> bool {
        let idle = self.is_open() && self.record.voted.is_none() && self.round.candidate.is_none();
        idle && self.required_block().is_some() && self.leader() == self.me
    }

    /// The highest view that more than f weight has reached.
    fn view_that_an_honest_member_asks_for(&self) -> Option<View> {
        let mut weight = 0;
        self.asking.iter().rev().find_map(|(&view, asking)| {
            weight += asking;
            (weight > self.committee.tolerance()).then_some(view)
        })
    }

    /// Sums a quorum of reports for our view. They are checked together, and singly only to find a forger.
    fn prove_view(&mut self) -> Option<ViewProof> {
        let (committee, height, view) = (self.committee.clone(), self.height(), self.record.view);
        loop {
            if *self.asking.get(&view)? < committee.quorum() {
                return None;
            }
            let reports: Vec<_> = self.reports.iter().filter(|(_, report)| report.view == view).collect();
            let (&claimant, top) = *reports.iter().max_by_key(|(_, report)| report.lock())?;
            let highest = top.prepared.clone().filter(|_| top.lock().prepared_in().is_some());
            if highest.as_ref().is_some_and(|prepared| prepared.verify(&committee, height).is_err()) {
                self.blame(claimant, "forged a prepare certificate");
                continue;
            }
            let mut groups = BTreeMap::<_, Vec<_>>::new();
            reports.iter().for_each(|(member, report)| groups.entry(report.lock()).or_default().push(**member));
            let claims = groups.into_iter().map(|(lock, members)| (lock, committee.bitmap(members))).collect();
            let signatures: Vec<_> = reports.iter().map(|(_, report)| report.signature).collect();
            let proof = committee.crypto().aggregate(&signatures).map(|signature| ViewProof {
                view,
                claims,
                signature,
                highest,
            });
            if let Some(proof) = proof.filter(|proof| proof.is_signed(&committee, height)) {
                return Some(proof);
            }
            let forged = |member, report: &Report<B>| {
                !committee.signed_by(
                    member,
                    &Report::<B>::digest(&committee, height, view, report.lock()),
                    &report.signature,
                )
            };
            let forgers: Vec<_> = reports
                .iter()
                .filter(|(member, report)| forged(**member, report))
                .map(|(member, _)| **member)
                .collect();
            if forgers.is_empty() {
                return None;
            }
            forgers.into_iter().for_each(|forger| self.blame(forger, "forged a report"));
        }
    }

    fn would_open(&self, view: View) -> bool {
        view > self.record.view || (view == self.record.view && !self.is_open())
    }

    /// Enters the view of a verified proof, unless we are in it or past it.
    pub(super) fn open_view(&mut self, now: Millis, proof: ViewProof) {
        if !self.would_open(proof.view) {
            return;
        }
        self.leave_for(proof.view);
        self.record.opening = Some(proof);
        self.restart_timer(now);
        self.round.repeat_at = Some(now + self.timeout / super::REPEATS);
    }

    /// A new leader proposes the required block again, unchanged, once some report has supplied it.
    fn take_up_required_block(&mut self) {
        if let Some(hash) = self.required_block().filter(|_| self.lacks_required_block()) {
            let repeated = self.record.opening.as_ref().is_some_and(|proof| proof.highest.is_some());
            let mut holders = self.reports.iter().filter(|(_, report)| report.lock().block() == Some(hash));
            self.round.candidate = holders
                .find_map(|(&from, report)| Some(Candidate { block: report.block.clone()?, hash, from, repeated }));
        }
    }
}
