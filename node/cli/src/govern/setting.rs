//! A setting and its value, as the flag of `sherd genesis` with that name takes it.

use anyhow::{Context, bail};
use sherd_directory::Setting;

pub(super) fn parse(name: &str, value: &str) -> anyhow::Result<Setting> {
    let parse: fn(&str) -> anyhow::Result<Setting> = match name.to_ascii_lowercase().replace('_', "-").as_str() {
        "epoch-reward" => |value| Ok(Setting::EpochReward(value.parse()?)),
        "epoch" => |value| Ok(Setting::Epoch(crate::duration::parse(value)?.as_millis().try_into()?)),
        "shards" => |value| Ok(Setting::Shards(value.parse()?)),
        "shard-size" => |value| Ok(Setting::ShardSize(value.parse()?)),
        "endorsement" => |value| Ok(Setting::Endorsement(value.parse().map_err(anyhow::Error::msg)?)),
        _ => bail!(
            "{name:?} is not a setting that can change; those are epoch-reward, epoch, shards, shard-size and endorsement"
        ),
    };
    parse(value.trim()).with_context(|| format!("{name} cannot be {value:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_is_typed_as_it_is_shown() {
        for text in ["epoch-reward 0.5", "epoch 90s", "epoch 2500ms", "shards 3", "shard-size 8", "endorsement shard"] {
            let (name, value) = text.split_once(' ').unwrap();
            assert_eq!(parse(name, value).unwrap().to_string(), text);
        }
        assert!(parse("chain-id", "5").unwrap_err().to_string().contains("those are epoch-reward"));
        assert!(parse("epoch", "99999999999y").unwrap_err().to_string().contains("epoch cannot be"));
    }
}
