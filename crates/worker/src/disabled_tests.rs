//! Telling from a file's added and removed lines whether fewer tests run, or check less.
//!
//! Each line is read alone, without its comments and the contents of its strings. So a block
//! comment around a test goes unseen, as does an early `return` or an assertion made weaker.

use std::path::Path;
use std::sync::LazyLock;

use regex::bytes::Regex;

const STRING: &str = r#""(?:\\.|[^"\\])*""#;
/// In Rust a single quote may begin a lifetime, so not every language has these.
const OTHER_STRINGS: &str = r"'(?:\\.|[^'\\])*'|`[^`]*`";
const SLASH_COMMENTS: &str = r"//.*|/\*.*?(?:\*/|$)|^\s*\*\s.*";
const HASH_COMMENT: &str = "#.*";

/// By file extension. Where a pattern has `""`, the line had a string.
static LANGUAGES: [(&str, LazyLock<Language>); 7] = [
    ("rs", LazyLock::new(rust)),
    ("js jsx mjs cjs ts tsx mts cts", LazyLock::new(javascript)),
    ("py", LazyLock::new(python)),
    ("go", LazyLock::new(go)),
    ("php", LazyLock::new(php)),
    ("java kt scala groovy", LazyLock::new(jvm)),
    ("rb", LazyLock::new(ruby)),
];

struct Language {
    prose: Regex,
    skip: Regex,
    test: Regex,
    assertion: Regex,
}

fn any(patterns: &[&str]) -> Regex {
    Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the patterns are valid")
}

fn rust() -> Language {
    Language {
        prose: any(&[STRING, SLASH_COMMENTS]),
        skip: any(&[
            r"#\[\s*(?:cfg_attr\(.*,\s*)?ignore\b",
            r"#!?\[cfg\(.*(?:\bany\(\)|\bfalse\b|\bFALSE\b)",
        ]),
        test: any(&[
            r"#\[(?:\w+::)*(?:test|rstest|test_case|case|quickcheck)\b",
            r"\bmod tests?\b",
        ]),
        assertion: any(&[r"\b(?:prop_)?assert\w*!"]),
    }
}

fn javascript() -> Language {
    Language {
        prose: any(&[STRING, OTHER_STRINGS, SLASH_COMMENTS]),
        skip: any(&[
            r"\b(?:it|test|describe|suite|context|specify)(?:\.\w+)*\.(?:skip|only|todo|skipIf|runIf|fixme|fail|fails|failing|ignore)\b",
            r#"^\s*(?:xit|xtest|xdescribe|xcontext|xspecify|fdescribe)[.(]|^\s*fit\((?:""|\s*$)"#,
            r"\b(?:this|t|ctx)\.(?:skip|todo)\(",
            r#"\b(?:it|test|describe|suite)\("",\s*\{[^}]*\b(?:skip|only|todo)\b"#,
        ]),
        test: any(&[r"^\s*(?:await\s+)?(?:Deno\.|t\.)?(?:it|test|specify)(?:\.\w+)*\("]),
        assertion: any(&[r"\b(?:expect|assert\w*)(?:\.\w+)*\(", r"\.should[.(]"]),
    }
}

fn python() -> Language {
    Language {
        prose: any(&[STRING, OTHER_STRINGS, HASH_COMMENT]),
        skip: any(&[
            r"\b(?:mark|pytest)\.(?:skip|skipif|xfail|importorskip)\b",
            r"@(?:unittest\.)?(?:skip|skipIf|skipUnless|expectedFailure)\b",
            r"\.skipTest\(|\braise\s+(?:unittest\.)?SkipTest\b|\b__test__\s*=\s*False",
        ]),
        test: any(&[r"\bdef\s+test", r"^\s*class\s+Test"]),
        assertion: any(&[r"^\s*assert\b", r"\bassert\w+\(", r"\bpytest\.(?:raises|warns)\("]),
    }
}

fn go() -> Language {
    Language {
        // A build constraint is written as a comment.
        prose: any(&[STRING, OTHER_STRINGS, r"//(?:[^g]|g[^o]|go[^:]).*", r"/\*.*?(?:\*/|$)"]),
        skip: any(&[
            r"\b(?:t|b|f|tb|T\(\))\.Skip(?:f|Now)?\(",
            r"^\s*(?:[FPX](?:It|Describe|Context|When|Entry)|Skip)\(",
            r"^//go:build\s+ignore\b",
        ]),
        test: any(&[r"^func\s+(?:\([^)]*\)\s*)?(?:Test|Fuzz|Example)", r"\bt\.Run\(|^\s*It\("]),
        assertion: any(&[
            r"\b(?:t|tb)\.(?:Error|Fatal|Fail)\w*\(",
            r"\b(?:assert|require)\.\w+\(|^\s*Expect\(",
        ]),
    }
}

fn php() -> Language {
    Language {
        // `#[` opens an attribute, and a doc comment may hold `@test`.
        prose: any(&[STRING, OTHER_STRINGS, r"//.*|#[^\[].*|/\*[^*].*?(?:\*/|$)"]),
        skip: any(&[
            r"\bmarkTest(?:Skipped|Incomplete)\(",
            r"^\s*\}\)\s*->(?:skip\w*|only|todo)\(",
            r"^\s*(?:it|test)\(.*\)->(?:skip\w*|only|todo)\(",
        ]),
        test: any(&[r"\bfunction\s+test|#\[Test\]|@test\b", r"^\s*(?:it|test)\("]),
        assertion: any(&[r"(?:->|::)(?:assert|expectException)\w*\(", r"^\s*expect\("]),
    }
}

fn jvm() -> Language {
    Language {
        prose: any(&[STRING, SLASH_COMMENTS]),
        skip: any(&[
            r"@(?:[\w.]+\.)?(?:Disabled\w*|Enabled(?:If|On|For)\w*|Ignore|IgnoreIf|IgnoreRest|PendingFeature)\b",
            r"@Test\s*\(.*\benabled\s*=\s*false|\bassume(?:True|False|That)\(",
            r#"^\s*(?:ignore|xtest|xit|xdescribe|xcontext|xshould)\(""|""\s+ignore\s*\{"#,
        ]),
        test: any(&[
            r"@(?:[\w.]+\.)?(?:Test|ParameterizedTest|RepeatedTest|TestFactory)\b",
            r#"^\s*(?:test|it)\(""|^\s*def\s+""|""\s+in\s*\{"#,
        ]),
        assertion: any(&[r"\bassert\w*\s*[({<]|^\s*assert\s", r"\bshould(?:Be|Equal|Throw)\w*"]),
    }
}

fn ruby() -> Language {
    Language {
        prose: any(&[STRING, OTHER_STRINGS, HASH_COMMENT]),
        skip: any(&[
            r#"^\s*(?:RSpec\.)?[xf](?:it|describe|context|specify|example|scenario)(?:[\s(]+(?:""|do\b|[A-Z{]))"#,
            r#"^\s*(?:skip|pending|omit)(?:\s*$|[\s(]+""|\s+(?:if|unless)\b)"#,
            r"\b(?:it|describe|context|specify|scenario)\b.*,\s*(?::(?:skip|focus|pending)\b|(?:skip|focus|pending):)",
        ]),
        test: any(&[r#"^\s*def\s+test_|^\s*(?:it|test|specify|scenario)[\s(]+(?:""|do\b|\{)"#]),
        assertion: any(&[
            r"^\s*(?:assert|refute)|\bexpect\s*[({]|\bis_expected\b|\.(?:must|wont)_",
        ]),
    }
}

/// What one file's change does to its tests.
pub(crate) struct Tally {
    language: Option<&'static Language>,
    adds_a_skip: bool,
    /// Added, less removed.
    tests: isize,
    assertions: isize,
}

impl Tally {
    pub(crate) fn new(path: &Path) -> Self {
        let extension = path.extension().unwrap_or_default();
        let is_among = |known: &str| known.split(' ').any(|it| extension.eq_ignore_ascii_case(it));
        let language = LANGUAGES.iter().find(|(known, _)| is_among(known)).map(|(_, it)| &**it);
        Self { language, adds_a_skip: false, tests: 0, assertions: 0 }
    }

    pub(crate) fn added(&mut self, line: &[u8]) {
        self.count(line, 1);
    }

    pub(crate) fn removed(&mut self, line: &[u8]) {
        self.count(line, -1);
    }

    /// A skip that is removed makes up for none that is added: it may have moved to another test.
    pub(crate) fn disables_tests(&self) -> bool {
        self.adds_a_skip || self.tests < 0 || self.assertions < 0
    }

    fn count(&mut self, line: &[u8], sign: isize) {
        let Some(Language { prose, skip, test, assertion }) = self.language else { return };
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        // Some languages end a line at a lone carriage return, which git does not.
        for line in line.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty()) {
            let code =
                prose.replace_all(
                    line,
                    |found: &regex::bytes::Captures<'_>| {
                        if b"\"'`".contains(&found[0][0]) { "\"\"" } else { "" }
                    },
                );
            self.adds_a_skip |= sign > 0 && skip.is_match(&code);
            self.tests += sign * test.find_iter(&code).count().cast_signed();
            self.assertions += sign * assertion.find_iter(&code).count().cast_signed();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each case is an extension and a patch, whose lines are set apart by ` ⏎ `.
    fn judged(verdict: bool, cases: &str) -> Vec<&str> {
        let disables = |case: &str| {
            let (extension, patch) = case.split_once(' ').unwrap();
            let mut tally = Tally::new(&Path::new("file").with_extension(extension));
            for line in patch.split(" ⏎ ") {
                let count = if line.starts_with('+') { Tally::added } else { Tally::removed };
                count(&mut tally, format!("{}\r\n", &line[1..]).as_bytes());
            }
            tally.disables_tests()
        };
        cases.trim().lines().map(str::trim).filter(|case| disables(case) == verdict).collect()
    }

    #[test]
    fn skipping_focusing_and_removing_are_seen() {
        let cases = r#"
            rs +    #[ignore = "slow"]
            rs +#[cfg_attr(unix, ignore)]
            rs +#[cfg(any())]
            rs -#[ignore] ⏎ +#[ignore]
            rs -#[tokio::test]
            rs -mod tests;
            rs -assert_eq!(a, b); ⏎ +// assert_eq!(a, b);
            rs -assert!(a); ⏎ +let _ = "assert!(a)";
            rs -#[test] ⏎ +assert!(a); ⏎ +assert!(b);
            ts +  it.skip('adds', () => {
            tsx +describe.concurrent.only(`sums`, () => {
            js +xit("adds", () => {
            js +fit('adds', () => {
            mjs +test('adds', { skip: true }, () => {
            js +    this.skip();
            js -  test('adds', () => {
            js -  expect(sum).toBe(3); ⏎ +  /* expect(sum).toBe(3); */
            py +@pytest.mark.skipif(True, reason="later")
            py +pytestmark = pytest.mark.xfail
            py +    @unittest.skip("later")
            py +        self.skipTest('later')
            py -def test_sum(): ⏎ +def check_sum():
            py -    assert total == 3 ⏎ +    # assert total == 3
            py -        self.assertEqual(total, 3)
            go +	t.Skip("later")
            go +//go:build ignore
            go +	FIt("adds", func() {
            go -func TestSum(t *testing.T) {
            go -	require.NoError(t, err) ⏎ +	//require.NoError(t, err)
            php +        $this->markTestSkipped('later');
            php +})->skip();
            php -    #[Test]
            php -    /** @test */
            php -        $this->assertSame(3, $sum);
            java +    @Disabled("later")
            java +    @Test(enabled = false)
            kt +    @org.junit.Ignore
            java -    @ParameterizedTest
            kt -        sum shouldBe 3
            scala +  ignore("adds") {
            rb +  xit 'adds' do
            rb +    skip "later"
            rb +  it 'adds', :focus do
            rb -  def test_sum
            rb -    expect(sum).to eq 3
        "#;
        assert_eq!(judged(false, cases), [""; 0]);
    }

    #[test]
    fn ordinary_code_raises_no_alarm() {
        let cases = r##"
            rs +let rest = items.iter().skip(1); // #[ignore]
            rs +const MARK: &str = "#[ignore]";
            rs +#[serde(skip)]
            rs -#[ignore]
            rs -let port = text.parse().expect("a number");
            rs -assert_eq!(a, 1); ⏎ +assert_eq!(a, 2); ⏎ +#[test]
            ts +const page = query.skip(10).only('name');
            js +fit(points);
            js -if (pattern.test(name)) {
            js - * expect(sum).toBe(3)
            py +model.fit(rows, skip=1)  # pytest.skip
            py -def latest_test():
            go +	reader.Skip(4) // t.Skip()
            go -	return fmt.Errorf("no: %w", err)
            php +$users = $query->skip(10)->only('name');
            java +    @JsonIgnore
            java +    stream.skip(1);
            rb +    skip_before_action :verify
            rb +    pending = orders.select(&:pending?)
            md +it.skip('adds')
        "##;
        assert_eq!(judged(true, cases), [""; 0]);
    }
}
