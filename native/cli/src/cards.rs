//! The first call of `demo` and `bench`, in which each rank says what it is, so that webccl's own page can
//! take part in either. The page's side is `www/page/cards.js`.

use webccl::{Group, Rank};

const CARD_BYTES: usize = 512;

pub struct Card<'a> {
    pub program: &'a str,
    pub adapter: &'a str,
    /// The link for other devices, or nothing.
    pub invitation: &'a str,
}

impl Card<'_> {
    /// Returns the ranks that are webccl's page.
    pub async fn exchange(&self, group: &Group) -> webccl::Result<Vec<Rank>> {
        let fits = self.program.len() + self.adapter.len() + self.invitation.len() + 2 <= CARD_BYTES;
        let mut card =
            [self.program, self.adapter, if fits { self.invitation } else { "" }].join("\0").into_bytes();
        card.resize(CARD_BYTES, 0);
        let mut cards = vec![[0; CARD_BYTES]; group.size()];
        group.all_gather((&card, cards.as_flattened_mut())).await?;
        Ok((0..group.size()).filter(|&rank| cards[rank].starts_with(b"page\0")).collect())
    }
}
