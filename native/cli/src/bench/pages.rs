//! Lets tabs that show webccl's own page take part. They know nothing of the arguments or the test data: the
//! first native rank sends them orders and inputs, and checks their outputs. Their side is `www/page/bench.js`.

use anyhow::Result;
use serde_json::{Value, json};
use webccl::{Group, Rank};

use super::Bench;
use super::case::Case;
use crate::device::Memory;

/// Keeps these messages apart from those that `bench send` times.
const TAG: u32 = 1;
const ORDER_BYTES: usize = 256;

pub struct Pages<'g> {
    group: &'g Group,
    /// Whether this is the first native rank.
    pub leads: bool,
    /// The pages that this rank leads.
    ranks: Vec<Rank>,
}

impl<'g> Pages<'g> {
    pub fn new(group: &'g Group, ranks: Vec<Rank>) -> Self {
        let leads = (0..group.rank()).all(|rank| ranks.contains(&rank));
        Self { group, leads, ranks: if leads { ranks } else { Vec::new() } }
    }

    async fn order(&self, rank: Rank, order: &Value) -> Result<()> {
        let text = format!("{:ORDER_BYTES$}", order.to_string());
        self.group.send(text.as_bytes(), rank, TAG).await?;
        Ok(())
    }

    pub async fn order_all(&self, order: Value) -> Result<()> {
        for &rank in &self.ranks {
            self.order(rank, &order).await?;
        }
        Ok(())
    }

    /// Has each page make the call that is checked. Returns this rank's copies of their buffers.
    pub async fn start(&self, bench: &Bench, count: usize, in_place: bool) -> Result<Vec<Case<'g>>> {
        let mut copies = Vec::new();
        for &rank in &self.ranks {
            let mut copy = Case::new(self.group, rank, None, bench, count, in_place)?;
            copy.fill().await?;
            let case = json!({
                "collective": bench.collective.to_string(), "dtype": bench.dtype, "op": bench.op.to_string(),
                "wire": bench.wire, "onGpu": bench.memory != Memory::Host, "elementBytes": bench.dtype.size(),
                "counts": copy.counts(), "bytes": copy.count * bench.dtype.size(),
            });
            self.order(rank, &json!({ "check": case })).await?;
            self.group.send(copy.input_bytes(), rank, TAG).await?;
            copies.push(copy);
        }
        Ok(copies)
    }

    /// Fetches what the call gave each page, and puts its wrong elements in `wrong`.
    pub async fn check(&self, copies: Vec<Case<'g>>, wrong: &mut [u64]) -> Result<()> {
        for (&rank, mut copy) in self.ranks.iter().zip(copies) {
            self.group.receive(copy.result_bytes(), rank, TAG).await?;
            wrong[rank] = copy.count_wrong().await?;
        }
        Ok(())
    }
}
