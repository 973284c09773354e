<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.CartTest" tests="4" timestamp="2026-05-06T08:30:00Z">
  <testcase classname="shop.CartTest" name="addsAnItem" time="0.012"/>
  <testcase classname="shop.CartTest" name="checksOut" time="1.4">
    <flakyFailure type="java.net.SocketTimeoutException" message="Read timed out"/>
  </testcase>
  <testcase classname="shop.CartTest" name="appliesACoupon" time="0.03">
    <failure type="java.lang.AssertionError" message="expected 90 but was 100">at shop.CartTest.appliesACoupon(CartTest.java:41)</failure>
  </testcase>
  <testcase classname="shop.CartTest" name="shipsAbroad"><skipped/></testcase>
</testsuite>
