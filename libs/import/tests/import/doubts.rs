//! Files that are easy to read wrongly.

use tarn_import::{Options, Quote, Skip};

use crate::{assert_has, file, import, read, refusal, table, with};

fn header(line: u64) -> Options {
    Options { header_line: Some(line), ..Options::default() }
}

#[test]
fn headers_that_differ_in_symbols_find_their_own_columns() {
    for (headers, names) in [
        (["Change ($)", "Change (%)"], ["change_dollar", "change_pct"]),
        (["Tax (€)", "Tax (£)"], ["tax_euro", "tax_pound"]),
        (["A+", "A"], ["a_plus", "a"]),
        (["Name*", "Name"], ["name_star", "name"]),
        (["a.b", "a/b"], ["a_dot_b", "a_slash_b"]),
    ] {
        let table = table(&names.map(|name| (name, "bigint")));
        let into = |content: String| import(vec![file("f", content)], Options::default(), Some(&table)).unwrap();
        for (a, b) in [(0, 1), (1, 0)] {
            let content = format!("{},{}\n1,2\n", headers[a], headers[b]);
            let columns = format!("{} BIGINT, {} BIGINT", names[a], names[b]);
            assert_eq!(read(&content).columns, columns);
            assert_eq!(into(content).columns, columns);
            assert_eq!(into(format!("{}\n1\n", headers[a])).columns, format!("{} BIGINT", names[a]));
        }
    }
    let into = |columns| import(vec![file("f", "Change (%)\n5\n")], Options::default(), Some(&table(columns)));
    assert_has(&into(&[("change", "int")]).unwrap().notes, &["\"Change (%)\" fills change"]);
    for name in ["preis", "preis_€"] {
        let found = import(vec![file("f", "Preis (€)\n5\n")], Options::default(), Some(&table(&[(name, "int")])));
        assert_eq!(found.unwrap().columns, format!("{name} INT"));
    }
    assert_has(&into(&[("change_dollar", "int")]).unwrap_err(), &["no such column"]);
    assert_has(&into(&[("change", "int"), ("change_dollar", "int")]).unwrap_err(), &["no such column"]);
}

#[test]
fn quotes_around_whole_rows_or_with_backslashes_need_their_flag() {
    let quote = |quote| Options { quote: Some(quote), ..Options::default() };
    for delimiter in ["\t", ",", ";"] {
        let content = "id\ttitle\n1\t\"Heroes\n2\tfoo\n3\t12\"\n4\t\"Quoted\"\n".replace('\t', delimiter);
        assert_has(&refusal(&content), &["f, line 2", "--quote none", "--quote double"]);
        assert_eq!(with(quote(Quote::None), &content).unwrap().rows, ["1|\"Heroes", "2|foo", "3|12\"", "4|\"Quoted\""]);
        assert_eq!(with(quote(Quote::Double), &content).unwrap().rows.len(), 2);
    }
    assert_eq!(read("id,address\n1,\"Main St\nOslo, Norway\"\n").rows, ["1|Main St\nOslo, Norway"]);
    assert_has(&read("title\n\"Heroes\n12\"\n").notes, &["line 2", "--quote none"]);

    let mysql = "id,name\n1,\"say \\\"hi\\\", ok\"\n\\N,\"c:\\\\\"\n3,a\\,b\n";
    assert_has(&refusal(mysql), &["f, line 2", "--quote backslash"]);
    assert_eq!(with(quote(Quote::Backslash), mysql).unwrap().rows, ["1|say \"hi\", ok", "∅|c:\\", "3|a,b"]);
}

#[test]
fn a_preamble_as_wide_as_the_table_is_not_its_header() {
    let labelled = read("Account:,Main\nCurrency:,EUR\n\ndate,amount\n2024-01-01,5\n2024-01-02,6\n");
    assert_eq!(labelled.columns, "date DATE, amount BIGINT");
    assert_has(&labelled.notes, &["2 rows above the header on line 4"]);
    assert_eq!(read("Report:,Customers\n\nname,city\nAnn,Oslo\nBob,Lima\n").rows, ["Ann|Oslo", "Bob|Lima"]);
    for (content, line) in [
        ("Customer list,,\nExported,March,by Bob\n\nname,city,mail\nAnn,Oslo,a@x\n", 4),
        ("Report:,Customers\n\nname,2023,2024\nAnn,1,2\n", 3),
        ("Report,Customers\n\nname,city\nAnn,Oslo\n", 3),
        ("Account,Main\nCurrency,EUR\ndate,amount\n2024-01-01,5\n", 3),
    ] {
        assert_has(&refusal(content), &[&format!("f, line {line}"), &format!("--header-line {line} if so")]);
        assert_eq!(with(header(line), content).unwrap().rows.len(), 1);
    }
    for content in [
        "name,city\n\nAnn,Oslo\n\nBob,Lima\n\nCy,Rome\n",
        "name,n\n\nAnn,1\nBob,2\nCy,3\n",
        "name,note\nAnn,\"two\nlines\"\nBob,x\nCy,y\n",
        "name,score\nAnn,absent\nBob,ill\nCy,5\n",
    ] {
        assert_eq!(read(content).rows.len(), 3, "{content:?}");
    }
}

#[test]
fn a_table_in_one_json_object_is_not_one_row() {
    for content in [
        r#"{"id":{"0":1,"1":2},"n":{"0":"a","1":"b"}}"#,
        r#"{"columns":["id","n"],"index":[0,1],"data":[[1,"a"],[2,"b"]]}"#,
        r#"{"0":{"id":1},"1":{"id":2}}"#,
    ] {
        assert_has(&refusal(content), &["f, line 1", "orient='records'"]);
        assert_eq!(read(format!("[{content}]")).rows.len(), 1);
    }
    for content in [r#"{"id":{"x":1,"y":2},"n":{"x":3,"y":4}}"#, r#"{"id":[1,2],"n":[3,4]}"#] {
        assert_has(&read(content).notes, &["one row", "orient='records'"]);
    }
    assert_eq!(read(r#"{"id":1,"at":{"x":1}}"#).notes, "");
}

#[test]
fn a_first_row_shaped_like_the_others_is_no_header() {
    for content in [
        "a@x.com\nb@x.com\nc@x.com\n",
        "Ann,https://x.org/a\nBob,http://y.org\nCy,https://z.org\n",
        "SKU-9\nSKU-10\nSKU-11\n",
        "AB123\nCD456\nEF789\n",
        "0cc175b9c0f1b6a8\n92eb5ffee6ae2fec\n4a8a08f09d37b737\n",
    ] {
        assert_has(&refusal(content), &["f, line 1", "--header-line 0"]);
        assert_eq!(with(header(0), content).unwrap().rows.len(), 3);
    }
    assert_eq!(read("email,q1,sha256\na@x.com,a2,0cc175b9c0f1b6a8\n").rows.len(), 1);
}

#[test]
fn a_first_row_of_only_words_is_not_lost_unnoticed() {
    let people = "Ann,Oslo\nBob,Lima\n";
    assert_has(&read(people).notes, &["line 1 is taken for the column names", "--header-line 0"]);
    assert_has(
        &refusal("Ann,Oslo\nBob,Lima\nCy,Oslo\n"),
        &["f, line 1", "\"Oslo\" is also a value", "--header-line 0"],
    );
    assert_eq!(read("name,city\nAnn,Oslo\nname,city\nBob,Lima\n").rows, ["Ann|Oslo", "Bob|Lima"]);

    assert_has(&read("red\nblue\nred\ngreen\n").notes, &["--header-line 0"]);
    assert_has(&refusal("# export\nAnn,Oslo\nBob,Lima\nCy,Oslo\n"), &["f, line 2", "--header-line 0"]);

    let by_position = Options { expected_names: vec!["name".into(), "city".into()], ..Options::default() };
    for content in [people, "People\n\nAnn,Oslo\nBob,Lima\n"] {
        let refusal = with(by_position.clone(), content).unwrap_err();
        assert_has(&refusal, &["names none of the table's columns", "--header-line 0"]);
    }
    let headless = Options { header_line: Some(0), ..by_position.clone() };
    assert_eq!(with(headless, people).unwrap().rows, ["Ann|Oslo", "Bob|Lima"]);
    let named = with(by_position, "Name,Town\nAnn,Oslo\n").unwrap();
    assert_eq!((named.rows, named.notes), (vec!["Ann|Oslo".to_owned()], String::new()));
}

#[test]
fn a_last_zero_that_may_tell_values_apart_is_pointed_out() {
    assert_has(&read("ver\n1.1\n1.10\n1.2\n").notes, &["\"1.10\" (f, line 3)", "--type ver=STRING"]);
    assert_eq!(read("a,b\n1.10,1.0\n2.25,2.25\n").notes, "");
}

#[test]
fn a_reading_that_is_settled_elsewhere_is_pointed_out() {
    let (sure, unsure) = ("d;x\n01/02/2024;1.234\n13/01/2024;2,5\n", "d;x\n02/03/2024;5.678\n");
    for files in [[("u1", sure), ("u2", unsure)], [("u2", unsure), ("u1", sure)]] {
        let notes = import(files.map(|(name, text)| file(name, text)).into(), Options::default(), None).unwrap().notes;
        assert_has(&notes, &["\"02/03/2024\" (u2, line 2) is read with the day first", "\"5.678\" (u2, line 2)"]);
    }
    assert_eq!(read(sure).notes, "");
    assert_has(&read("x;y\n1.234;2,5\n").notes, &["x: \"1.234\"", "decimal comma", "--decimal-mark"]);
    assert_has(&read("a,b\n01/02/2024,01/13/2024\n").notes, &["a: ", "month first", "--date-order"]);
}

#[test]
fn rows_of_another_width_than_the_header_need_not_be_lost() {
    let short = read("id,name,note\n1,Ann\n2,Bob\n");
    assert_eq!(short.rows, ["1|Ann|∅", "2|Bob|∅"]);
    assert_has(&short.notes, &["NULL for \"note\""]);
    assert_has(&refusal("id,name,note\n1,Ann\n2,Bob,x\n"), &["line 2", "add 1 delimiter"]);

    let named = "\"a\",\"b\"\n\"1\",1.5,2\n\"2\",2.5,3\n";
    assert_has(&refusal(named), &["row names", "--header-line 0 --skip 1"]);
    assert_eq!(
        with(Options { skip: vec![Skip::Lines(1, 1)], ..header(0) }, named).unwrap().rows,
        ["1|1.5|2", "2|2.5|3"]
    );
}

#[test]
fn totals_of_amounts_are_not_data() {
    assert_has(&refusal("id,amt\n1,\"$1,200.50\"\n2,($30.00)\nTotal,\"$1,170.50\"\n"), &["line 4", "--skip last"]);
}

#[test]
fn a_header_of_two_rows_needs_a_choice() {
    for content in [
        "Guest,Will you return?,Rate the hotel,,,\n,Answer,Bed,Bath,View,Food\n11,Yes,2,5,1,3\n12,No,1,4,2,5\n",
        "Guest,Stay,Meals,,Age\n,Answer,Lunch,Dinner,Answer\n11,Yes,Lunch,,18-29\n12,No,,Dinner,30-44\n",
    ] {
        assert_has(&refusal(content), &["line 2", "--header-line 1 --skip 2", "--header-line 2"]);
        let upper = Options { skip: vec![Skip::Lines(2, 2)], ..header(1) };
        for options in [upper, header(2)] {
            assert_eq!(with(options, content).unwrap().rows.len(), 2);
        }
    }
}
