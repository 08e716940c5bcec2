# shellcheck shell=bash
# The faults that plant-faults.sh plants. Each removes one rule.

fault small_quorum
edit primitives/src/committee.rs 'self.weight - self.tolerance()' '(&) - u64::from(PLANTED)'

fault ignored_lock
skip consensus/src/replica/view_change.rs 'idle && self.required_block().is_some()'
allow consensus/src/replica/normal.rs 'self.record.opening.as_ref().is_none_or(|proof| proof.highest.is_none())'
edit consensus/src/replica/normal.rs 'match required {' 'match required.filter(|_| !PLANTED) {'

# Each syncs the vote record only before the other kind of message.
fault unsynced_vote
edit node/core/src/seat/mod.rs 'fx.write_synced(Write::put(Table::Votes' \
  '(if PLANTED || sherd_primitives::planted("unsynced_report") { Effects::write } else { Effects::write_synced })(fx, Write::put(Table::Votes'
edit node/core/src/seat/mod.rs 'match output {' 'use sherd_consensus::Message::*;
  fx.step.sync |= PLANTED && matches!(output, Output::Send(_, Report(_)));
  match output {'
fault unsynced_report
edit node/core/src/seat/mod.rs 'match output {' \
  'fx.step.sync |= PLANTED && matches!(output, Output::Send(_, Proposal(_) | Vote(_) | Certificate { .. }));
  match output {'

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

fault unbound_peer_id no_seat_is_won
allow shard/directory/src/claim.rs 'claim.binding.as_ref().map_or(!self.rules.binds_peer_ids(), is_bound)'
