# shellcheck shell=bash
# The faults that plant-faults.sh plants. Each removes one rule.

fault small_quorum
edit primitives/src/committee.rs 'self.weight - self.tolerance()' '(&) - u64::from(PLANTED)'

fault ignored_lock
skip consensus/src/replica/view_change.rs 'idle && self.required_block().is_some()'
allow consensus/src/replica/ordering.rs 'self.required_block().is_none()'
edit consensus/src/replica/normal.rs 'match required {' 'match required.filter(|_| !PLANTED) {'

# Each syncs the vote record only before the other kind of message.
fault unsynced_vote
edit node/core/src/seat/pbft.rs 'fx.write_synced(Write::put(Table::Votes' \
  '(if PLANTED || sherd_primitives::planted("unsynced_report") { Effects::write } else { Effects::write_synced })(fx, Write::put(Table::Votes'
edit node/core/src/effects.rs 'let (own, others): (Vec<_>, Vec<_>) =' \
  'use {crate::Message::{Directory, Shard}, sherd_consensus::Message::*};
  self.step.sync |= PLANTED && matches!(message, Directory(_, Report(_)) | Shard(_, Report(_)));
  let (own, others): (Vec<_>, Vec<_>) ='
fault unsynced_report
edit node/core/src/effects.rs 'let (own, others): (Vec<_>, Vec<_>) =' \
  'self.step.sync |= PLANTED && matches!(message, Directory(_, Proposal(_) | Vote(_) | Certificate { .. })
    | Shard(_, Proposal(_) | Vote(_) | Certificate { .. }));
  let (own, others): (Vec<_>, Vec<_>) ='

fault vote_unreported a_unanimous_block_outlasts_a_leader
skip consensus/src/replica/view_change.rs 'self.record.view == 0 && self.record.prepared.is_none()'

fault voted_block_not_required a_unanimous_block_outlasts_a_leader
skip consensus/src/report.rs '*weight > committee.tolerance()'

fault few_votes_bind a_rival_that_only_f_voted_for
allow consensus/src/report.rs '*weight > committee.tolerance()'

fault quorum_is_unanimous prepare_votes_decide_nothing
allow consensus/src/vote.rs 'self.votes.signers.count() == committee.members().len()'

fault fast_path_in_any_view prepare_votes_decide_nothing
allow consensus/src/vote.rs 'self.view == 0'

fault timeouts_ignore_rounds rounds_that_grow_past_the_timeout
edit node/core/src/seat/mod.rs 'SLOW_ROUNDS * self.pace.slow_round()' 'if PLANTED { 0 } else { (&) }'

fault timeouts_ignore_load a_sudden_load
edit node/core/src/seat/mod.rs 'pace::checking_time(self.progress.transfers)' 'if PLANTED { 0 } else { (&) }'

fault timeouts_unbounded however_slow_its_rounds
edit node/core/src/seat/mod.rs 'MAX_TIMEOUTS * self.view_timeout' 'if PLANTED { Millis::MAX } else { (&) }'

fault entry_never_waits each_load_of_an_entry_node
allow shard/src/pace.rs 'in_flight == 0'

fault queuing_ignored an_entry_node_sends_less_often
edit shard/src/pace.rs 'self.queuing.delay.min(MAX_QUEUING)' 'if PLANTED { 0 } else { (&) }'

fault backlog_ignored an_entry_node_with_a_backlog
edit shard/src/pace.rs 'now + BACKLOG_PAUSE' 'if PLANTED { 0 } else { (&) }'

fault directory_never_waits each_load_of_an_entry_node
edit shard/src/pace.rs 'if expected {' 'if expected && !PLANTED {'

fault leader_not_preferred a_transfer_is_visible_at_its_entry_node
skip shard/src/entry_pool/dispatch.rs 'copies <= MAX_COPIES_FROM_LEADER'

fault sent_batches_dropped a_lookup_does_not_fetch_back
skip node/core/src/entry.rs 'fx.leader.is_none()'

fault one_voucher_enough a_forgery_that_no_more_than_f
edit node/core/src/seat/shard/vouching.rs '== 1)) > committee.tolerance()' '== 1)) + u64::from(PLANTED) > committee.tolerance()'

fault vouchers_awaited_for_ever a_member_checks_a_batch_that_nobody
edit node/core/src/seat/shard/vouching.rs 'batch.arrived_at +' 'u64::from(PLANTED) * 1_000_000 + batch.arrived_at +'

fault named_batch_awaited a_silent_voucher_costs_the_leader_no_view
skip node/core/src/seat/shard/vouching.rs 'Some(selection.batch) == batch.digest'

fault forgery_fetched_again a_member_that_offers_a_forgery
skip node/core/src/seat/shard/batches.rs 'self.vouching.has_named_a_forgery(member)'

fault endorser_relies an_endorser_that_sits_in_the_shard
allow node/core/src/seat/shard/vouching.rs 'committees.directory.index_of(key).is_none()'

fault vouching_unendorsed a_shard_of_four_checks_each_signature
allow node/core/src/seat/shard/vouching.rs 'ledger.endorsement_policy() == EndorsementPolicy::Directory'

fault carried_certificate_unchecked a_leader_that_carries_what_it_may_not
allow shard/directory/src/carried.rs '*certificate == microblock.certificate'

fault carries_too_much a_leader_that_carries_what_it_may_not
edit shard/directory/src/carried.rs 'require(bytes <=' 'require(PLANTED || bytes <='

fault any_carried_relayed a_relayer_that_changes_what_a_block_carries
allow node/core/src/node/catch_up/mod.rs 'body.carries(carried)'

fault double_merge
edit shard/directory/src/merge.rs 'changes.append(&mut later);' 'changes.append(&mut later);
  let again = microblocks.iter().skip(2).take(PLANTED.into()).flat_map(|third| &third.delta.credits);
  changes.extend(again.map(|credit| (credit.address, Change::Credit(&credit.amount))));'

fault no_batch_check
edit shard/src/batch.rs 'crypto.check_transfers(&parts.concat(), rules)' \
  'if PLANTED { parts.concat().into_iter().map(|part| Transfer::read(part, rules)).collect() } else { (&) }'

fault upgrade_without_quorum signals_short_of_a_quorum
allow shard/directory/src/upgrade.rs 'seats >= weight - Committee::tolerance_of(weight)'

fault unknown_rules_followed a_node_that_missed_the_switch
allow primitives/src/version.rs 'self <= known'

fault no_endorsement a_thieving_shard
skip shard/directory/src/endorsement.rs 'self.endorsement_policy() == EndorsementPolicy::Directory'

fault one_endorser_enough a_thieving_shard
edit shard/directory/src/endorsement.rs 'directory.weigh(members) > directory.tolerance()' \
  'directory.weigh(members) + u64::from(PLANTED) > directory.tolerance()'

fault delta_not_rebuilt a_thieving_shard
allow shard/src/authorise.rs 'execution.finish().hash() == self.delta'

fault nobody_steps_in others_step_in
skip node/core/src/seat/directory/endorser.rs 'until <= now'

fault lookup_believes a_lookup_stops
edit node/core/src/indexer/job.rs 'if !self.head.lookup {' 'if PLANTED || !self.head.lookup {'

fault gap_left_unindexed a_lookup_fetches_what_it_skipped
skip node/core/src/sync/backfill.rs 'microblock.transfers() > 0'

fault unbound_peer_id no_seat_is_won
allow shard/directory/src/claim.rs 'claim.binding.as_ref().map_or(!self.rules.binds_peer_ids(), is_bound)'

fault fetch_by_height voters_fetch_what_a_proposal
edit node/core/src/microblocks.rs 'if named.is_empty() {' 'if PLANTED || named.is_empty() {'

fault no_complaint successors_take_the_seats
skip node/core/src/entry.rs 'due <= fx.now'

fault nothing_parked consecutive_nonces_through_several
skip shard/src/parking.rs 'cost <= account.balance'

fault first_bid_parked a_higher_fee_at_another_node
skip shard/src/parking.rs 'transfer.fee() > rival.fee()'

fault no_answer successors_take_the_seats
skip node/core/src/node/answers.rs 'accused_at <= ledger.height() + MAX_BLOCKS_AHEAD'

fault one_witness_enough a_leader_that_omits_answers
edit shard/directory/src/accusation.rs 'witnesses.count() as u64 > ENOUGH_LEADERS' 'witnesses.count() as u64 > if PLANTED { 0 } else { ENOUGH_LEADERS }'

fault endless_patience members_that_only_answer
skip shard/directory/src/accusation.rs 'stalled >= timing.shard_patience_ms(committee)'

fault old_term_heard a_term_that_has_ended
skip node/core/src/microblocks.rs 'header.term < committee.id().term'

fault old_term_kept what_a_term_left_unmerged
allow node/core/src/microblocks.rs 'ledger.committees().serves(microblock.header.committee())'

fault no_early_hand_over directory_members_that_die
skip shard/directory/src/ledger/hand_over.rs 'state.absent_seats(&state.roster) > 0'

fault minority_governs a_minority_or_a_replay
edit shard/directory/src/governance.rs 'electorate.weigh(&motion.approvers) >=' 'u64::from(PLANTED) + electorate.weigh(&motion.approvers) >='

fault approval_replayed a_minority_or_a_replay
skip shard/directory/src/governance.rs '*counter != governance.counter'

fault newcomer_not_awaited a_dead_founder_is_replaced
allow shard/directory/src/governance.rs 'motion.approvers.contains(&it.identity.key)'

fault prepared_block_lost a_recovery_keeps_the_block
edit node/core/src/sync/survey.rs 'self.prepared.iter()' 'self.prepared.iter().filter(|_| !PLANTED)'

fault voted_block_lost a_recovery_keeps_a_final_block
skip node/core/src/sync/survey.rs 'directory.has_fast_path()'

fault forged_microblock_adopted a_recovery_takes_no_forged_microblock
allow node/core/src/sync/survey.rs 'ledger.verify_named(microblock.clone(), None).is_ok()'

fault no_block_hashes calls_cross_an_upgrade
skip shard/directory/src/ledger/seal.rs 'self.rules().has_contracts()'

fault code_bypassed a_deployment_and_every_kind
allow primitives/src/transfer/call.rs '!has_code(&self.recipient())'

fault falling_base_certified a_shard_never_certifies_a_falling
skip shard/src/chain.rs 'header.base < self.least_base'

fault falling_base_merged no_call_runs_for_another_range
allow shard/directory/src/merge.rs '(least_base..=self.height()).contains(&header.base)'

fault call_for_another_range no_call_runs_for_another_range
skip shard/src/delta.rs '!debit.address.is_in_shard(shard, shards)'

fault unpaid_call no_call_runs_for_another_range
edit shard/src/delta.rs 'pay(call)' '(&).or(call.cost().filter(|_| PLANTED))'

fault calls_not_committed a_thieving_shard
edit shard/src/delta.rs 'Hash::of("sherd/delta", self)' \
  'if PLANTED { Hash::of("sherd/delta", &(&self.debits, &self.credits)) } else { (&) }'

fault nonce_taken_back
edit shard/contracts/src/machine.rs 'nonce = debited.nonce' 'nonce = if PLANTED { call.nonce + 1 } else { debited.nonce }'

fault cleared_slot_kept calls_cross_an_upgrade
edit shard/contracts/src/overlay.rs 'changes.after.slots.push((slot, now));' \
  'changes.after.slots.push((slot, if PLANTED && now == Hash::ZERO { before } else { now }));'

fault receipts_not_committed a_leader_that_misstates
edit shard/directory/src/calls.rs 'Hash::of("sherd/receipts", &committed.collect::<Vec<_>>())' \
  'if PLANTED { Hash::ZERO } else { (&) }'

fault any_changes_relayed a_relayer_that_strips
allow node/core/src/node/catch_up/mod.rs 'header.carries(changes.as_deref())'

fault changes_mint changes_that_mint
edit shard/directory/src/calls.rs 'held.checked_sub(total(&self.changes)?)' '(&).or(PLANTED.then_some(Amount::ZERO))'

fault code_replaced changes_that_mint
allow shard/directory/src/calls.rs 'state.contract(address).is_none()'

fault late_call_without_receipt a_node_that_is_sent_a_call
skip node/core/src/node/catch_up/mod.rs 'self.lacks_receipts(transition)'

fault storage_not_in_snapshot calls_cross_an_upgrade
edit shard/directory/src/state/snapshot.rs 'self.slots.chunk(part)' 'if PLANTED { Vec::new() } else { (&) }'

fault no_time_for_calls blocks_of_calls_that_take
edit consensus/src/replica/ordering.rs 'if is_connected { allowance }' 'if is_connected && !PLANTED { allowance }'

fault oldest_calls_take_all calls_that_declare_much
skip shard/src/call_share.rs 'room.order == CallOrder::Fair'

fault oldest_calls_never_first calls_that_declare_much
allow shard/src/call_share.rs 'room.order == CallOrder::Fair'

fault raft_has_phases a_raft_epoch_ends
edit shard/directory/src/ledger/extend.rs 'if self.consensus().has_mining() {' 'if PLANTED || self.consensus().has_mining() {'

fault raft_answers_before_sync raft_seeds_pass
edit node/core/src/seat/raft/log.rs 'fx.write_synced(Write::put(Table::RaftLog, key::log(epoch, *index)' \
  '(if PLANTED { Effects::write } else { Effects::write_synced })(fx, Write::put(Table::RaftLog, key::log(epoch, *index)'

fault raft_trusts_outsiders a_forgery_from_outside_raft
allow node/core/src/seat/raft/mod.rs 'self.committee().peers().any(|member| member == peer)'

fault raft_shows_before_commit a_raft_minority_shows_nothing_new
edit consensus/src/raft/mod.rs 'self.next_block(self.node.raft.raft_log.committed)' \
  'self.next_block(if PLANTED { self.node.store().last() } else { self.node.raft.raft_log.committed })'

fault raft_signature_unchecked one_raft_member_and_nobody_else
allow consensus/src/kind.rs 'committee.signed_by(signer, &digest, &certificate.votes.signature)'

fault raft_log_ignores_sync a_raft_member_that_is_far_behind
edit consensus/src/raft/mod.rs 'self.jump_to(tip);' 'if PLANTED { self.height = height + 1; return; } self.jump_to(tip);'

fault raft_loses_its_majority an_idle_raft_network_adds_a_member
allow shard/directory/src/ledger/named_members.rs 'down <= self.consensus().tolerance(roster.directory.len() as u64)'

fault raft_removal_kept a_raft_removal_is_not_carried
skip shard/directory/src/ledger/named_members.rs 'roster.directory != state.roster.directory'

fault raft_log_runs_ahead a_slow_raft_member
skip consensus/src/raft/mod.rs 'holds_parent && self.next_block(after.index).is_some()'
