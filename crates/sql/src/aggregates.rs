//! Taking an expression over aggregates apart.

use std::ops::Range;

use datafusion_sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use penstock_base::{Diagnostic, Result};

use crate::quote_name;
use crate::syntax::Source;

/// Text such as `sum(a * b) / count(*)`, in pieces that compile alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Aggregation {
    /// The text, with each call replaced by its column.
    pub outer: String,
    pub calls: Vec<AggregateCall>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    /// What `outer` calls its result: the call as it was written.
    pub column: String,
    /// In lower case.
    pub name: String,
    pub distinct: bool,
    /// `count(*)` has none.
    pub arguments: Vec<String>,
    /// The condition in `filter (where ...)`.
    pub filter: Option<String>,
    /// Its bytes in the text.
    pub span: Range<usize>,
}

/// Finds the calls of the functions for whose names, in lower case, `is_aggregate` holds. Each is listed once.
pub fn split_aggregates(text: &str, is_aggregate: impl Fn(&str) -> bool) -> Result<Aggregation> {
    let source = Source::new(text);
    source.with_room(|| source.expression().map(drop))?;
    let tokens = source.tokens()?;
    let bytes = |tokens: &[TokenWithSpan]| match tokens {
        [] => 0..0,
        [only] => source.bytes(only.span),
        [first, .., last] => source.bytes(first.span.union(&last.span)),
    };
    let aggregate_at = |at: usize| match (&tokens[at].token, tokens.get(at + 1).map(|next| &next.token)) {
        (Token::Word(word), Some(Token::LParen)) => Some(word.value.to_lowercase()).filter(|name| is_aggregate(name)),
        _ => None,
    };
    let (mut outer, mut calls, mut copied, mut at) = (String::new(), Vec::<AggregateCall>::new(), 0, 0);
    while at < tokens.len() {
        let Some(name) = aggregate_at(at) else {
            at += 1;
            continue;
        };
        let close = closing(&tokens, at + 1);
        let is_filtered = is_word(tokens.get(close + 1), "filter") && is_word(tokens.get(close + 3), "where");
        let end = if is_filtered { closing(&tokens, close + 2) } else { close };
        let refuse = |message: String, at: usize| source.quote(Diagnostic::invalid(message), bytes(&tokens[at..=at]));
        if let Some(inner) = (at + 1..end).find(|&inner| aggregate_at(inner).is_some()) {
            return Err(refuse(format!("an aggregate cannot be inside `{name}`"), inner)
                .hint("compute the inner one in a step before this"));
        }
        let orders = (at..close).find(|&at| is_word(tokens.get(at), "order") && is_word(tokens.get(at + 1), "by"));
        let clauses = ["over", "within", "ignore", "respect"];
        let clause = clauses.iter().any(|clause| is_word(tokens.get(end + 1), clause)).then_some(end + 1);
        if let Some(clause) = orders.or(clause) {
            return Err(refuse(format!("`{name}` cannot take `{}` here", tokens[clause].token), clause)
                .hint("an aggregate takes its rows in the order of the input, so sort them first"));
        }
        let distinct = is_word(tokens.get(at + 2), "distinct");
        let first = at + 2 + usize::from(distinct || is_word(tokens.get(at + 2), "all"));
        let arguments = arguments(&tokens[first.min(close)..close]).map(|tokens| text[bytes(tokens)].to_owned());
        let span = bytes(&tokens[at..=end]);
        let call = AggregateCall {
            column: text[span.clone()].to_owned(),
            name,
            distinct,
            arguments: arguments.filter(|argument| !["", "*"].contains(&argument.as_str())).collect(),
            filter: is_filtered.then(|| text[bytes(&tokens[close + 4..end])].to_owned()),
            span,
        };
        outer.extend([&text[copied..call.span.start], &quote_name(&call.column)]);
        (copied, at) = (call.span.end, end + 1);
        if calls.iter().all(|known| known.column != call.column) {
            calls.push(call);
        }
    }
    outer.push_str(&text[copied..]);
    Ok(Aggregation { outer, calls })
}

fn is_word(token: Option<&TokenWithSpan>, word: &str) -> bool {
    matches!(token.map(|token| &token.token), Some(Token::Word(found)) if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

/// Follows the depth in brackets from token to token.
fn depth_after() -> impl FnMut(&TokenWithSpan) -> i32 {
    let mut depth = 0;
    move |token| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth
    }
}

fn closing(tokens: &[TokenWithSpan], opening: usize) -> usize {
    let mut depth = depth_after();
    (opening..tokens.len()).find(|&at| depth(&tokens[at]) == 0).unwrap_or(tokens.len() - 1)
}

fn arguments(tokens: &[TokenWithSpan]) -> impl Iterator<Item = &[TokenWithSpan]> {
    let mut depth = depth_after();
    tokens.split(move |token| depth(token) == 0 && token.token == Token::Comma)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> Result<Aggregation> {
        split_aggregates(text, |name| ["sum", "count", "string_agg"].contains(&name))
    }

    #[test]
    fn calls_become_columns_of_the_outer_expression() {
        let found = split("SUM(a * b) filter (where f(y, 1) > 0) / count(*) + count(*)").unwrap();
        assert_eq!(found.outer, "`SUM(a * b) filter (where f(y, 1) > 0)` / `count(*)` + `count(*)`");
        let [sum, count] = &found.calls[..] else { panic!("{found:?}") };
        assert_eq!((sum.name.as_str(), sum.filter.as_deref()), ("sum", Some("f(y, 1) > 0")));
        assert_eq!((&sum.arguments[..], &count.arguments[..]), (&["a * b".to_owned()][..], &[][..]));
    }

    #[test]
    fn arguments_keep_their_text() {
        let call = split("string_agg(distinct left(`é x`, 2), ''', ')").unwrap().calls.remove(0);
        assert!(call.distinct);
        assert_eq!(call.arguments, ["left(`é x`, 2)", "''', '"]);
    }

    #[test]
    fn what_an_aggregate_cannot_do_is_refused() {
        for text in ["sum(count(*))", "sum(x) over ()", "string_agg(x, ',' order by y)", "sum(x"] {
            assert_eq!(split(text).unwrap_err().excerpts.len(), 1, "{text}");
        }
    }
}
