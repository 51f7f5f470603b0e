//! How long one person's search takes among 100,000 memories of 10,000 people, and among ten times as many.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use protege::gateway::Gateway;
use protege::memory::search_with;
use protege::model::Embedder;
use protege::store::identities::IdentityType;
use protege::store::memory::{Note, Scope, Tier};
use protege::store::{Audience, IdentityId, Member};
use protege::workspace::Workspace;
use rand::prelude::*;

const PEOPLE: usize = 10_000;
const SEARCHES: usize = 300;
const BATCH: usize = 10_000;

#[tokio::main]
async fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let gateway = Gateway::open(Workspace::at(folder.path())?)?;
    let mut bench = Bench { gateway: &gateway, random: StdRng::seed_from_u64(1) };
    let people = bench.meet(PEOPLE + 1).await?;
    let (talker, people) = people.split_at(1);
    let (searchers, others) = people.split_at(SEARCHES);

    bench.fill(people, 10 * PEOPLE).await?;
    bench.time("10 own among 100,000", searchers).await?;
    bench.time("an admin, all 100,000", &[]).await?;
    bench.fill(talker, 2_000).await?;
    bench.time("2,000 own among 102,000", talker).await?;
    bench.fill(others, 90 * PEOPLE).await?;
    bench.time("10 own among 1,002,000", searchers).await?;
    bench.time("2,000 own among 1,002,000", talker).await
}

struct Bench<'a> {
    gateway: &'a Gateway,
    random: StdRng,
}

impl Bench<'_> {
    async fn meet(&self, count: usize) -> Result<Vec<IdentityId>> {
        let add = |n| self.gateway.hub.add_identity(IdentityType::Human, format!("Person {n}"), Vec::new(), |_| ());
        let people = futures_util::future::try_join_all((0..count).map(add)).await?;
        Ok(people.into_iter().flatten().map(|person| person.id).collect())
    }

    /// Everyone's memories are interleaved, as they arrive in use.
    async fn fill(&mut self, owners: &[IdentityId], count: usize) -> Result<()> {
        let model = Embedder::new(&self.gateway.config.memory.embeddings).model_id();
        let owners: Vec<_> = owners.iter().cycle().take(count).collect();
        for batch in owners.chunks(BATCH) {
            let note = |owner: &&IdentityId| Note {
                text: self.text(20),
                tier: Tier::Episode,
                owner: Some(**owner),
                conversation: Some(self.random.random_range(0..100).to_string()),
                confidence: 1.0,
                ..Note::default()
            };
            let notes = batch.iter().map(note).collect();
            let ids = self.gateway.hub.remember(notes).await?;
            let vectors = ids.into_iter().flatten().map(|id| (id, self.vector())).collect();
            self.gateway.hub.set_vectors(&model, vectors).await?;
        }
        Ok(())
    }

    /// Without `owners`, as an admin.
    async fn time(&mut self, label: &str, owners: &[IdentityId]) -> Result<()> {
        let (mut times, mut found) = (Vec::<Duration>::new(), 0);
        for n in 0..if owners.is_empty() { 10 } else { SEARCHES } {
            let member = owners.iter().cycle().nth(n).map(|id| Member { identity: Some(*id), contacts: Vec::new() });
            let audience = member.map_or_else(|| self.gateway.hub.admins(), |member| Audience::among(vec![member]));
            let scope = Scope::memories(&audience, Some("persona"));
            let (query, vector, began) = (self.text(10), self.vector(), Instant::now());
            found += search_with(self.gateway, &scope, &query, 10, |_| std::future::ready(Some(vector))).await?.len();
            times.push(began.elapsed());
        }
        ensure!(found > times.len(), "the searches found next to nothing");
        times.sort();
        println!(
            "{label:28} median {:.2?}, 99th percentile {:.2?}",
            times[times.len() / 2],
            times[times.len() * 99 / 100]
        );
        Ok(())
    }

    /// Words are as unevenly common as a language's.
    fn text(&mut self, words: usize) -> String {
        (0..words).map(|_| format!("w{} ", 20_000f64.powf(self.random.random()) as u32)).collect()
    }

    fn vector(&mut self) -> Vec<f32> {
        (0..384).map(|_| if self.random.random() { 1.0 } else { -1.0 } / 384f32.sqrt()).collect()
    }
}
