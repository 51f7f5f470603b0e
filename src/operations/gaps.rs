//! What personas could not answer, grouped by meaning, and closing such a gap with an article.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use super::{not_found, testing};
use crate::gateway::Gateway;
use crate::knowledge::{self, learn};
use crate::model::Embedder;
use crate::persona::{KNOWLEDGE_FOLDER, Persona};
use crate::saved_tests::{ANYONE, SavedTest};
use crate::store::memory::{Term, cosine, is_stop_word, pack, words};
use crate::store::{Direction, Gap, Teammate};
use crate::team::{Need, Scope};

const LATEST: u32 = 2_000;
const EMBEDDED_AT_ONCE: usize = 200;
/// Two questions are grouped if their embeddings have this cosine similarity. Without embeddings, they must share the
/// fraction `SAME_WORDS` of their words.
const SAME_MEANING: f32 = 0.65;
const SAME_WORDS: f32 = 0.5;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Group {
    /// The id of the group's oldest question, which also represents the group.
    pub id: i64,
    pub persona: String,
    pub question: String,
    pub asked: usize,
    pub threads: Vec<String>,
    #[serde(skip)]
    members: Vec<i64>,
}

/// Lists the open gaps in groups of similar questions, most asked first.
pub(crate) async fn list(gateway: &Gateway, actor: &Teammate) -> Result<Vec<Group>> {
    actor.permit(Need::Administer, Scope::AllPersonas)?;
    let mut groups = Vec::<(Group, HashSet<Term>, Option<Vec<u8>>)>::new();
    for Gap { id, persona, thread, question, vector, .. } in with_vectors(gateway).await?.into_iter().rev() {
        let terms: HashSet<_> =
            words(&question).iter().filter(|it| !is_stop_word(it)).map(|it| Term::word(it)).collect();
        let is_same = |(group, other, its): &&mut (Group, HashSet<Term>, Option<Vec<u8>>)| {
            group.persona == persona
                && match vector.as_ref().zip(its.as_ref()).and_then(|(own, its)| cosine(own, its)) {
                    Some(likeness) => likeness >= SAME_MEANING,
                    None => {
                        terms.intersection(other).count() as f32
                            >= SAME_WORDS * terms.len().max(other.len()).max(1) as f32
                    }
                }
        };
        match groups.iter_mut().find(is_same) {
            Some((group, ..)) => {
                group.members.push(id);
                group.threads.extend((!group.threads.contains(&thread)).then_some(thread));
                group.asked = group.threads.len();
            }
            None => groups.push((
                Group { id, persona, question, asked: 1, threads: vec![thread], members: vec![id] },
                terms,
                vector,
            )),
        }
    }
    groups.sort_by_key(|(group, ..)| std::cmp::Reverse((group.asked, group.id)));
    Ok(groups.into_iter().map(|(group, ..)| group).collect())
}

/// Loads the latest gaps and computes missing embeddings. Doing this on demand keeps the cost out of answering mail.
async fn with_vectors(gateway: &Gateway) -> Result<Vec<Gap>> {
    let (settings, embedder) = (&gateway.config.memory, Embedder::new(&gateway.config.memory.embeddings));
    let mut gaps = gateway.hub.gaps(embedder.model_id(), LATEST).await?;
    let missing: Vec<_> =
        gaps.iter_mut().filter(|it| settings.vectors && it.vector.is_none()).take(EMBEDDED_AT_ONCE).collect();
    let vectors = embedder.embed(missing.iter().map(|it| it.question.clone()).collect()).await.unwrap_or_default();
    let made: Vec<_> = missing
        .into_iter()
        .zip(vectors)
        .map(|(gap, vector)| (gap.id, gap.vector.insert(pack(&vector)).clone()))
        .collect();
    if !made.is_empty() {
        gateway.hub.set_gap_vectors(embedder.model_id(), made).await?;
    }
    Ok(gaps)
}

async fn find(gateway: &Gateway, actor: &Teammate, id: i64) -> Result<(Group, std::sync::Arc<Persona>)> {
    let group = list(gateway, actor).await?.into_iter().find(|it| it.members.contains(&id)).ok_or(not_found("gap"))?;
    let persona = gateway.personas.get(&group.persona).ok_or(not_found("persona"))?;
    Ok((group, persona))
}

/// Drafts an article from a colleague's answer in one of the gap's threads. Nothing is stored.
pub(crate) async fn draft(gateway: &Gateway, actor: &Teammate, id: i64) -> Result<String> {
    let (group, persona) = find(gateway, actor, id).await?;
    for thread in group.threads.iter().rev() {
        let (records, anonymiser) = testing::conversation(gateway, persona.id(), thread).await?;
        let edited = gateway.hub.has_edited_draft(thread).await?;
        let mut replies = records.iter().rev().filter(|it| it.direction == Direction::Outbound);
        if let Some(reply) = replies.find(|it| edited || !it.message.speaker.evidence.is_empty()) {
            let [question, answer] = [&group.question, reply.message.own_words()].map(|text| anonymiser.clean(text));
            return learn::article_from(gateway, &persona, &format!("Customer:\n{question}\nTeam:\n{answer}\n")).await;
        }
    }
    anyhow::bail!("no colleague has answered in its threads yet")
}

fn article_of(group: &Group) -> String {
    format!("gaps/{}.md", group.id)
}

/// Saves a test that asks the gap's question and expects its article as a source. The test fails until the article
/// exists.
pub(crate) async fn save_test(gateway: &Gateway, actor: &Teammate, id: i64, contains: Vec<String>) -> Result<String> {
    let (group, persona) = find(gateway, actor, id).await?;
    let thread = group.threads.first().context("it has no thread")?;
    let (name, (_, anonymiser)) =
        (format!("gap-{}", group.id), testing::conversation(gateway, persona.id(), thread).await?);
    let earlier = SavedTest::read(&persona.folder.join(format!("{}/{name}.toml", crate::persona::TESTS_FOLDER)));
    let mut test = earlier.unwrap_or_else(|_| SavedTest {
        thread: Some(thread.clone()),
        from: Some(ANYONE.into()),
        message: vec![anonymiser.clean(&group.question)],
        source: vec![article_of(&group)],
        never_calls: vec!["note_gap".into()],
        ..SavedTest::default()
    });
    test.contains.extend(contains.into_iter().filter(|it| !test.contains.contains(it)).collect::<Vec<_>>());
    test.save(&persona, &name)
}

/// Publishes `article` as knowledge, saves its test, and returns both file names. With `None`, dismisses the gap.
pub(crate) async fn close(
    gateway: &Gateway,
    actor: &Teammate,
    id: i64,
    article: Option<(&str, Vec<String>)>,
) -> Result<Vec<String>> {
    let ((group, persona), mut files) = (find(gateway, actor, id).await?, Vec::new());
    if let Some((text, contains)) = article {
        ensure!(!text.trim().is_empty(), "the article is empty");
        let name = format!("{KNOWLEDGE_FOLDER}/{}", article_of(&group));
        postal::files::write_atomic(
            &persona.folder.join(&name),
            format!("{}\n", text.trim().replace("\r\n", "\n")).as_bytes(),
        )?;
        knowledge::mark_stale(Some(&persona.folder.join(&name)));
        files = vec![name, save_test(gateway, actor, id, contains).await?];
    }
    gateway.hub.close_gaps(group.members).await?;
    let action = if files.is_empty() { "dismissed a gap" } else { "closed a gap with an article" };
    Ok(gateway.hub.record_action(&actor.address, action, None).await.map(|()| files)?)
}
