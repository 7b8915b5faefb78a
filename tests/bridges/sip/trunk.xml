<?xml version="1.0"?>
<!-- The backend. The header X-Plan says how it behaves, and for how many milliseconds. -->
<scenario name="trunk">
  <recv request="INVITE" rrs="true">
    <action>
      <log message="[call_id] came"/>
      <ereg regexp="stall" search_in="hdr" header="X-Plan:" assign_to="stall"/>
      <ereg regexp="busy|fail" search_in="hdr" header="X-Plan:" assign_to="busy"/>
      <ereg regexp="[0-9]+" search_in="hdr" header="X-Plan:" assign_to="hold"/>
      <todouble assign_to="hold_ms" variable="hold"/>
      <ereg regexp=".*" search_in="hdr" header="From:" assign_to="caller"/>
      <ereg regexp=".*" search_in="hdr" header="To:" assign_to="callee"/>
      <ereg regexp="Via:.*branch=z9hG4bK-[0-9]+" search_in="msg" assign_to="vias"/>
    </action>
  </recv>
  <nop test="stall" next="ring"/>
  <nop test="busy" next="busy"/>
  <send retrans="500"><![CDATA[
    SIP/2.0 200 OK
    [last_Via:]
    [last_From:]
    [last_To:];tag=callee
    [last_Call-ID:]
    [last_CSeq:]
    [last_Record-Route:]
    Contact: <sip:callee@[local_ip]:[local_port]>
    Content-Length: 0
  ]]></send>
  <recv request="ACK"><action><log message="[call_id] confirmed"/></action></recv>
  <pause variable="hold_ms"/>
  <nop><action><log message="[call_id] left"/></action></nop>
  <send retrans="500"><![CDATA[
    BYE [next_url] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    [routes]
    From:[$callee];tag=callee
    To:[$caller]
    Call-ID: [call_id]
    CSeq: 1 BYE
    Max-Forwards: 70
    Content-Length: 0
  ]]></send>
  <recv response="200" next="ended"/>

  <label id="busy"/>
  <nop><action><log message="[call_id] left"/></action></nop>
  <send><![CDATA[
    SIP/2.0 486 Busy Here
    [last_Via:]
    [last_From:]
    [last_To:];tag=callee
    [last_Call-ID:]
    [last_CSeq:]
    Content-Length: 0
  ]]></send>
  <recv request="ACK" next="ended"/>

  <label id="ring"/>
  <send><![CDATA[
    SIP/2.0 180 Ringing
    [last_Via:]
    [last_From:]
    [last_To:];tag=callee
    [last_Call-ID:]
    [last_CSeq:]
    Content-Length: 0
  ]]></send>
  <recv request="CANCEL"/>
  <nop><action><log message="[call_id] left"/></action></nop>
  <send><![CDATA[
    SIP/2.0 200 OK
    [last_Via:]
    [last_From:]
    [last_To:];tag=callee
    [last_Call-ID:]
    [last_CSeq:]
    Content-Length: 0
  ]]></send>
  <send><![CDATA[
    SIP/2.0 487 Request Terminated
    [$vias]
    [last_From:]
    [last_To:];tag=callee
    [last_Call-ID:]
    CSeq: 1 INVITE
    Content-Length: 0
  ]]></send>
  <recv request="ACK" next="ended"/>

  <!-- The caller's BYE, during the pause. -->
  <label id="_unexp.main"/>
  <recv request="BYE"/>
  <nop><action><log message="[call_id] left"/></action></nop>
  <send><![CDATA[
    SIP/2.0 200 OK
    [last_Via:]
    [last_From:]
    [last_To:]
    [last_Call-ID:]
    [last_CSeq:]
    Content-Length: 0
  ]]></send>

  <label id="ended"/>
  <nop/>
</scenario>
