//! HTTP tools against a small shop, and what follows a decision about a call.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use parking_lot::Mutex;

use super::*;
use crate::support::http::{Served, fields};

/// It has Ann's order 7, and keeps each request. A refund's receipt is a word that the model repeats.
struct Shop {
    served: Served,
    requests: Arc<Mutex<Vec<Value>>>,
    receipt: String,
}

impl Shop {
    fn start() -> Self {
        let (requests, receipt) = (Arc::<Mutex<Vec<Value>>>::default(), word());
        let (seen, given) = (requests.clone(), receipt.clone());
        let respond = async move |request: Request| {
            let headers = request.headers().clone();
            let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap().to_owned());
            let (line, token, key) =
                (format!("{} {}", request.method(), request.uri()), header("Authorization"), header("Idempotency-Key"));
            let body = fields(request).await;
            seen.lock().push(json!({"line": line, "key": key, "body": body}));
            match &*line {
                _ if token.as_deref() != Some("Bearer shop") => (StatusCode::UNAUTHORIZED, String::new()),
                "GET /orders/7?email=ann%40example.org" => (StatusCode::OK, "paid 40".into()),
                "POST /refunds" if body["order"] == "500" => (StatusCode::BAD_GATEWAY, String::new()),
                "POST /refunds" if key.is_some() => (StatusCode::CREATED, given),
                _ => (StatusCode::NOT_FOUND, "no such order".into()),
            }
        };
        Self { served: Served::start(Router::new().fallback(respond)), requests, receipt }
    }

    fn gateway(&self, grants: Value) -> Gateway {
        let (url, token_env) = (self.served.url(), "SHOP_KEY");
        let order = json!({"description": "Look up an order", "url": format!("{url}/orders/{{id}}?email={{speaker}}"), "token_env": token_env});
        let refund = json!({
            "description": "Refund an order", "method": "post", "url": format!("{url}/refunds"), "token_env": token_env,
            "body": {"order": "{order}", "amount": "{amount}", "email": "{speaker}"}, "arguments": {"amount": {"type": "number"}},
        });
        let g = with_tools(grants).with("tools.http.order", order).with("tools.http.refund", refund);
        g.set_secret(token_env, "shop");
        g
    }

    fn refunds(&self) -> Vec<Value> {
        self.requests.lock().iter().filter(|it| it["line"] == "POST /refunds").cloned().collect()
    }
}

/// The model looks the order up, refunds it and says so. Run again, it tries the refund once more.
fn ask_for_refund(g: &Gateway) {
    g.model.script(|request| {
        let (results, refund) = (results_in(request), json!({"order": 7, "amount": "40"}));
        match results.len() {
            0 => Some(calling("order", json!({"id": 7}))),
            2 if results[1].contains(WAITS) => Some(json!({"role": "assistant", "content": "It has been refunded."})),
            1 | 2 => Some(calling("refund", refund)),
            _ => None,
        }
    });
    g.send(&Letter::new(ANN, "Please refund order 7."));
    assert_has(&g.await_mail(OWNER, "Action to approve").text(), &format!("For {ANN}"));
    g.settle();
}

#[test]
fn a_refund_takes_a_look_up_an_approval_and_one_reply_across_kills() {
    let shop = Shop::start();
    let g = shop.gateway(json!({"order": "proven", "refund": "proven"})).start();
    ask_for_refund(&g);
    assert!(g.mailbox.to(ANN).is_empty() && shop.refunds().is_empty());

    let (g, asked) = (g.kill().start(), shop.requests.lock().len());
    g.model.stall(true);
    g.send(&Letter::new(OWNER, "approve").answering(&g.await_mail(OWNER, "Action to approve")));
    until("the run to go on", || g.model.prompt_with(&shop.receipt));
    let g = g.kill();
    g.model.stall(false);
    let g = g.start();
    let reply = g.mailbox.wait_for(ANN, 1);
    g.settle();
    assert_has(&reply.text(), &shop.receipt);
    assert_eq!(reply.header("Subject").unwrap(), "Re: A question");
    assert_has(&results_in(&g.last_request())[2], "made already");
    let [refund] = shop.refunds().try_into().unwrap();
    assert_eq!(refund["body"], json!({"order": "7", "amount": 40, "email": ANN}));
    assert_eq!((g.mailbox.to(ANN).len(), shop.requests.lock().len()), (1, asked + 1));
    assert_eq!(g.latest_thread()["status"], "waiting");
}

#[test]
fn a_rejection_is_told_to_the_run_whose_reply_then_waits_as_any_other() {
    let shop = Shop::start();
    let g = shop.gateway(json!({"order": "proven", "refund": "proven"}));
    g.set_profile("approval", json!("all"));
    let g = g.start();
    ask_for_refund(&g);
    let [call] = g.list(&["draft", "list"]).try_into().unwrap();
    g.run(&["draft", "reject", call["id"].as_str().unwrap()]);
    g.await_mail(OWNER, "Draft to approve");
    assert_has(&results_in(&g.last_request())[1], "has rejected this call");
    g.approve_the_draft();
    g.settle();
    assert_eq!((g.mailbox.to(ANN).len(), shop.refunds().len()), (1, 0));
}

#[test]
fn the_run_goes_on_once_after_the_last_decision_and_not_after_a_person_s_answer() {
    let shop = Shop::start();
    let g = shop.gateway(json!({"refund": {"roles": "proven", "approval": "always"}})).start();
    let refund = |n: u8| order("refund", json!({"order": n, "amount": 1}));
    let approve_first = || {
        g.run(&["draft", "approve", g.list(&["draft", "list"])[0]["id"].as_str().unwrap()]);
        g.settle();
    };
    g.result_of(&Letter::new(ANN, refund(1) + &refund(2)));
    approve_first();
    assert_eq!((g.mailbox.to(ANN).len(), shop.refunds().len()), (0, 1));
    approve_first();
    assert_eq!((g.mailbox.to(ANN).len(), shop.refunds().len()), (1, 2));
    assert_ne!(shop.refunds()[0]["key"], shop.refunds()[1]["key"]);

    g.result_of(&Letter::new(BOB, refund(3)));
    g.run(&["thread", "reply", g.list(&["draft", "list"])[0]["thread"].as_str().unwrap(), "I have refunded it."]);
    g.settle();
    approve_first();
    assert_eq!((g.mailbox.to(BOB).len(), shop.refunds().len()), (1, 3));
}

#[test]
fn arguments_stay_data_and_the_speaker_is_the_gateway_s_to_name() {
    let shop = Shop::start();
    let g = shop.gateway(json!({"order": "anyone"})).start();
    assert_eq!(g.call(ANN, "order", json!({"id": "7"})), "paid 40");
    assert_has(&g.call(EVE, "order", json!({"id": format!("7?email={ANN}#"), "speaker": ANN})), "404");
    assert_eq!(shop.requests.lock()[1]["line"], "GET /orders/7%3Femail%3Dann%40example.org%23?email=eve%40example.org");
    assert_has(&g.call(EVE, "order", json!({"id": ".."})), "more than dots");
    assert_has(&g.call(EVE, "refund", json!({"order": "7", "amount": 1})), NOT_GRANTED);
    assert_has(&g.result_of(&Letter::new(ANN, order("order", json!({"id": "7"}))).forged()), "only for proven");
    assert!(!g.offered().contains(&"order".into()) && shop.requests.lock().len() == 2);
    assert_has(&g.call(OWNER, "refund", json!({"order": "500", "amount": 1})), "outcome unknown");
    assert_has(&g.notices("refund is not working")[0].text(), "502");
}

const DOCUMENT: &str = "
openapi: 3.1.0
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, schema: {type: integer}}]
    get:
      operationId: getOrder
      parameters: [{name: email, in: query, schema: {type: string}}, {name: expand, in: query, schema: {type: string}}]
      responses: {200: {description: The order}}
    delete: {operationId: deleteOrder}
  /refunds:
    post:
      operationId: refund
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Refund'}}}}
components:
  schemas:
    Refund: {required: [order], properties: {order: {type: string}, email: {type: string}, id: {readOnly: true}}}
";

#[test]
fn chosen_operations_of_a_document_become_tools() {
    let shop = Shop::start();
    let settings = json!({
        "document": "shop.yaml", "base_url": shop.served.url(), "operations": ["getOrder", "refund"],
        "fixed": {"email": "{speaker}"}, "headers_env": {"Authorization": "SHOP_HEADER"},
    });
    let g = with_tools(json!({"shop": "proven"})).with("tools.openapi.shop", settings);
    assert_has(&g.fail(&["doctor"]), "shop.yaml");
    fs::write(g.dir.join("shop.yaml"), format!("\u{feff}{}", DOCUMENT.replace('\n', "\r\n"))).unwrap();
    g.set_secret("SHOP_HEADER", "Bearer shop");
    let g = g.start();
    assert_eq!(g.call(ANN, "shop__getOrder", json!({"id": "7"})), "paid 40");
    let tools = g.last_request()["tools"].clone();
    let refund = tools.as_array().unwrap().iter().find(|tool| tool["function"]["name"] == "shop__refund").unwrap();
    assert_eq!(refund["function"]["parameters"]["properties"], json!({"order": {"type": "string"}}));
    assert_eq!(g.call(ANN, "shop__refund", json!({"order": "7", "email": EVE})), shop.receipt);
    assert_eq!(shop.refunds()[0]["body"], json!({"order": "7", "email": ANN}));
    assert_has(&g.call(ANN, "shop__deleteOrder", json!({"id": 7})), "no such tool");
}

#[test]
fn newer_mail_makes_a_call_stale_and_a_colleague_hears_of_one_that_is_made() {
    let shop = Shop::start();
    let g = shop.gateway(json!({"refund": {"roles": "proven", "approval": "always"}}));
    g.set_profile("handOff", json!({"billing": BOB}));
    let (g, refund) = (g.start(), order("refund", json!({"order": 1, "amount": 1})));
    g.result_of(&Letter::new(ANN, &refund).header("Message-ID", "<refund@example.org>"));
    let request = g.await_mail(OWNER, "Action to approve");
    g.model.script(|_| Some(json!({"role": "assistant", "content": "Very well."})));
    g.ask(&Letter::new(ANN, "No, I will keep it.").header("In-Reply-To", "<refund@example.org>"));
    let approval = || Letter::new(OWNER, "approve").answering(&request);
    assert_has(&g.ask(&approval()).text(), "it is stale");
    assert_eq!((&g.latest_thread()["status"], shop.refunds().len()), (&json!("open"), 0));
    g.run(&["identity", "forget", ANN, "--yes"]);
    assert_has(&g.ask(&approval()).text(), "has been erased");

    g.model.script(|_| None);
    g.result_of(&Letter::new(EVE, refund + "I want to speak to a person."));
    assert_has(&g.await_mail(BOB, "Handed to you").text(), "waits for approval");
    g.approve_the_draft();
    assert_has(&g.await_mail(BOB, "An approved action was made").text(), &shop.receipt);
    g.settle();
    assert_eq!(g.latest_thread()["status"], "open");
}
