<?xml version="1.0"?>
<!-- A caller that the test directs: an OPTIONS makes it dial, and an INFO hang up. -->
<scenario name="caller">
  <recv request="OPTIONS">
    <action>
      <ereg regexp="[^ ]+" search_in="hdr" header="X-Number:" assign_to="number"/>
      <ereg regexp="[^ ]+" search_in="hdr" header="X-Domain:" assign_to="domain"/>
      <ereg regexp="[^ ]+" search_in="hdr" header="X-Plan:" assign_to="plan"/>
    </action>
  </recv>
  <send retrans="500"><![CDATA[
    INVITE sip:[$number]@trunk.test SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=z9hG4bK-[call_number]
    From: <sip:caller@[$domain]>;tag=[call_number]
    To: <sip:[$number]@trunk.test>
    Call-ID: [call_id]
    CSeq: 1 INVITE
    Contact: <sip:caller@[local_ip]:[local_port]>
    Max-Forwards: 70
    X-Plan: [$plan]
    Content-Length: 0
  ]]></send>

  <label id="dialling"/>
  <recv response="100" optional="true" next="dialling"/>
  <recv response="180" optional="true" next="dialling"/>
  <recv request="INFO" optional="true" next="cancel"/>
  <recv response="408" optional="true" next="refused">
    <action><log message="[call_id] 408"/></action>
  </recv>
  <recv response="486" optional="true" next="refused">
    <action><log message="[call_id] 486"/></action>
  </recv>
  <recv response="503" optional="true" next="refused">
    <action><log message="[call_id] 503"/></action>
  </recv>
  <recv response="200" rrs="true"/>
  <send><![CDATA[
    ACK [next_url] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    [routes]
    From: <sip:caller@[$domain]>;tag=[call_number]
    To: <sip:[$number]@trunk.test>;tag=callee
    Call-ID: [call_id]
    CSeq: 1 ACK
    Max-Forwards: 70
    Content-Length: 0
  ]]><action><log message="[call_id] 200"/></action></send>

  <label id="talking"/>
  <recv response="100" optional="true" next="talking"/>
  <recv request="INFO" optional="true" next="bye"/>
  <recv request="BYE"/>
  <!-- Answered within microseconds, Kamailio forgets the call before it has told the trunk. -->
  <pause milliseconds="100"/>
  <send next="ended"><![CDATA[
    SIP/2.0 200 OK
    [last_Via:]
    [last_From:]
    [last_To:]
    [last_Call-ID:]
    [last_CSeq:]
    Content-Length: 0
  ]]></send>

  <label id="bye"/>
  <send retrans="500"><![CDATA[
    BYE [next_url] SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=[branch]
    [routes]
    From: <sip:caller@[$domain]>;tag=[call_number]
    To: <sip:[$number]@trunk.test>;tag=callee
    Call-ID: [call_id]
    CSeq: 2 BYE
    Max-Forwards: 70
    Content-Length: 0
  ]]></send>
  <recv response="200" next="ended"/>

  <label id="cancel"/>
  <send retrans="500"><![CDATA[
    CANCEL sip:[$number]@trunk.test SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=z9hG4bK-[call_number]
    From: <sip:caller@[$domain]>;tag=[call_number]
    To: <sip:[$number]@trunk.test>
    Call-ID: [call_id]
    CSeq: 1 CANCEL
    Max-Forwards: 70
    Content-Length: 0
  ]]></send>
  <recv response="200"/>
  <recv response="487"/>

  <label id="refused"/>
  <send><![CDATA[
    ACK sip:[$number]@trunk.test SIP/2.0
    Via: SIP/2.0/UDP [local_ip]:[local_port];branch=z9hG4bK-[call_number]
    From: <sip:caller@[$domain]>;tag=[call_number]
    [last_To:]
    Call-ID: [call_id]
    CSeq: 1 ACK
    Max-Forwards: 70
    Content-Length: 0
  ]]></send>

  <label id="ended"/>
  <nop><action><log message="[call_id] ended"/></action></nop>
</scenario>
