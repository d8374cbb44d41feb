use super::check;

#[test]
fn positions_count_characters() {
    check(
        "
        substr('héllo', 2, 2) => [él]
        substr('héllo', 4, 99) => [lo]
        substr('héllo', 0, 2) => []
        substr('héllo', 2, -1) => [éllo]
        substr('héllo', 2, .) => []
        substrn('héllo', -1, 4) => [hé]
        substrn('héllo', 2, 0) => []
        substrn('héllo', 2, .) => []
        subpad('héllo', 4, 4) => [lo  ]
        char('héllo', 9) => [ ]
        kupdate('héllo', 2, 3, 'al') => [halo]
        kupdate('héllo', 2, 'al') => [hallo]
        length('héllo  ') => 5
        length(' ') => 0
        kcount('héllo') => 1
        lengthm('é ') => 3
        index('héllo', 'l') => 3
        index('héllo', '') => 0
        indexc('héllo', 'x', 'oé') => 2
        verify('héllo', 'hé', 'l') => 5
        rank('é') => 233
        byte(233) => [é]
        byte(.) => []
    ",
    );
}

#[test]
fn text_is_changed_and_joined() {
    check(
        r#"
        upcase('straße é') => [STRAßE É]
        lowcase('ÉA') => [éa]
        propcase('JEAN-LUC o neil') => [Jean-Luc O Neil]
        left('  a ') => [a   ]
        right('é  ') => [  é]
        reverse('aé ') => [ éa]
        repeat('é', 2) => [ééé]
        repeat('a', -1) => []
        repeat('a', 1e12) => !the text would be longer than 256MB, the most that one value may hold
        cat(' a ', 1.5, .) => [ a 1.5.]
        catt(' a ', ' b ') => [ a b]
        cats(' a ', 12L) => [a12]
        catx(', ', ' ', ' a ', '', 2) => [a, 2]
        compbl('a   b  ') => [a b ]
        compress(' a b ') => [ab]
        compress('a1 b2', '', 'kd') => [12]
        compress('aÉb c', 'éA', 'i') => [b c]
        compress('é1, b', '', 'ap') => [1 ]
        compress('a', 'b', 'z') => !`z` is not a modifier
        translate('aébc', 'É', 'éb', 'C', 'c') => [aÉ C]
        tranwrd('a-b-c', '-', '') => [a b c]
        transtrn('a-b-c', '-', '') => [abc]
        dequote('"a""b" c') => [a"b]
        quote('a"b ') => ["a""b "]
        compare('abc', 'abd') => -3
        compare('  ABC', 'abc  ', 'il') => 0
        compare('abc', 'ab', ':') => 0
        complev('kitten', 'sitting ') => 3
        soundex('Robert') => [R163]
    "#,
    );
}

#[test]
fn words_and_pieces_are_found() {
    check(
        r#"
        scan('a.b c', -1) => [c]
        scan('a b', 0) => []
        scan('a b', .) => []
        scan('a,,b,', 2, ',', 'm') => []
        scan('a,,b,', -2, ',', 'm') => [b]
        scan('a, "b,c" ,d', 2, ',', 'qr') => [b,c]
        scan('ab12cd345', 1, '', 'kdb') => [345]
        countw('a,,b,', ',', 'm') => 4
        countw('  ') => 0
        indexw('rain, trains rain', 'rain') => 14
        findw('a cat, a Cat', 'cat', ' ,', 'ib') => 10
        findw('a cat, a dog', 'dog', ' ,', 'e') => 4
        findw('a cat, a cat', 'cat', 4) => 10
        findw('"a cat b" cat', 'cat', ' ', 'q') => 11
        find('éabAB', 'ab ', 'it', 3) => 4
        find('éabab', 'ab', -3) => 2
        find('éabab', 'ab', -99) => 4
        find('ab', 'a', 0) => 0
        findc('a1é2', '', 'db') => 4
        findc('aab', 'a', 'v') => 3
        count('aAaaa', 'aa', 'i') => 2
        countc('héllo ', 'l', 'vt') => 3
        anydigit('é1a2', 3) => 4
        anyalpha('1é2', -3) => 2
        notdigit('12 ') => 3
        notupper('ÉA') => 0
    "#,
    );
}

#[test]
fn patterns_follow_perl() {
    check(
        r"
        prxmatch('/(?<=é)\d+/', 'a1é22') => 4
        prxmatch(' m#A/\<#i ', 'xa/<') => 2
        prxmatch('/[][a&&]x/', '.&x') => 2
        prxmatch('/[[:digit:]]/', 'a1') => 2
        prxchange('s/(\w+) (\w+)/\u$2, \U${1}\E\/!/', -1, 'ann lee') => [Lee, ANN/!]
        prxchange('s{a}{[$&]}', 2, 'aaa') => [[a][a]a]
        prxchange('s/a//', -1, 'banana') => [bnn]
        prxchange('/a/', -1, 'a') => !`/a/` has no replacement
        prxmatch('abc', 'a') => !`abc` is not a valid pattern: it is not enclosed
        prxparse('/(a)|(é)(x)?/') => 1
        prxparse('/(a)|(é)(x)?/') => 1
        prxmatch(1, 'bé') => 2
        prxposn(1, 2, 'bé') => [é]
        prxposn(1, 2, 'éé') => []
        prxparen(1) => 2
        prxmatch(., 'a') => !the pattern's number did not come from `prxparse`
    ",
    );
}

#[test]
fn digests_and_escapes() {
    check(
        "
        put(md5('a'), '$hex32.') => [0CC175B9C0F1B6A831C399E269772661]
        sha256hex('61', 1) => [CA978112CA1BBDCAFAC231B39A23DC4DA786EFF8147C4E72B9807785AFEE48BB]
        sha256hmachex('k', 'm') => [B60090E3052297AEB5A080889CE2FC4BCA957E756FAEB4DF7D31800CA1E771EC]
        hashing('crc32', 'a') => [E8B7BE43]
        urlencode('a é&') => [a%20%C3%A9%26]
        urldecode('a+%C3%A9%') => [a é%]
        htmlencode('<é>') => [&lt;é&gt;]
        htmldecode('&lt;&#xE9;&x; &') => [<é&x; &]
    ",
    );
}
