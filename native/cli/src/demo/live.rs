//! `demo --open`: round after round in an elastic group, with whichever tabs are there.

use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use webccl::{Elastic, Error, Gpu, Group, Member, Settings};

use super::round::{Round, agree};
use crate::cards::Card;

/// Between rounds, so that people can follow them.
const PAUSE: Duration = Duration::from_millis(300);

/// A tab that is stuck for this long, in a debugger say, is dropped.
const DEADLINE: Duration = Duration::from_secs(30);

pub async fn run_rank(settings: Settings, gpu: Option<&Gpu>, card: &Card<'_>) -> Result<()> {
    let mut elastic = Elastic::with_settings(settings, 1).await?;
    elastic.set_deadline(Some(DEADLINE));
    let (mut turn, mut roster) = ([0_u32], Vec::new());
    loop {
        match elastic.sync(&mut turn).await {
            Err(Error::Deadline { .. } | Error::Mismatch { .. }) => continue,
            synced => synced?,
        };
        let group = elastic.group();
        announce(group, &std::mem::replace(&mut roster, group.roster()))?;
        if let Err(error) = play(group, gpu, card, turn[0]).await {
            match error.downcast::<Error>()? {
                own @ Error::RankFailed { rank, .. } if rank == group.rank() => return Err(own.into()),
                error => say(group, &format!("A round failed: {}", error.to_string().escape_debug()))?,
            }
        }
        turn[0] = turn[0].wrapping_add(1);
        std::thread::sleep(PAUSE);
    }
}

async fn play(group: &Group, gpu: Option<&Gpu>, card: &Card<'_>, turn: u32) -> Result<()> {
    let (pages, rounds) = (card.exchange(group).await?, Round::all(group));
    if !pages.is_empty() && !agree(&rounds[turn as usize % rounds.len()].play(group, gpu).await?) {
        say(group, "The ranks' results are wrong or differ.")?;
    }
    Ok(())
}

/// Names are quoted and escaped, since tabs choose their own.
fn announce(group: &Group, before: &[Member]) -> Result<()> {
    let now = group.roster();
    let ranks = crate::counted(now.len(), "rank");
    for (these, those, verb) in [(before, &now[..], "is gone"), (&now, before, "joined")] {
        for member in these.iter().filter(|member| !before.is_empty() && !those.contains(member)) {
            say(group, &format!("{:?} {verb}; the group has {ranks}.", member.name))?;
        }
    }
    Ok(())
}

fn say(group: &Group, line: &str) -> Result<()> {
    if group.rank() == 0 {
        writeln!(std::io::stdout(), "{line}")?;
    }
    Ok(())
}
