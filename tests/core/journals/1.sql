PRAGMA application_id = 1953653868;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE events (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        method TEXT NOT NULL,
        params BLOB NOT NULL,
        UNIQUE (session, seq)
    );
INSERT INTO "events" VALUES(1,1,'run/started',CAST('{"sessionId":"debd0d6ad0c2","seq":1,"runId":"da6b8c4ae07f","prompt":"First, café."}' AS BLOB));
INSERT INTO "events" VALUES(1,2,'history/primed',CAST('{"sessionId":"debd0d6ad0c2","seq":2,"runId":"da6b8c4ae07f","fingerprint":"739c30050019eecc","tokens":915}' AS BLOB));
INSERT INTO "events" VALUES(1,3,'run/earlyHint',CAST('{"sessionId":"debd0d6ad0c2","seq":3,"runId":"da6b8c4ae07f","hint":{"version":1,"stage":"explore","continue":true,"reason":"looks-viable","confidence":"low","estimate":{"inputTokens":919,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(1,4,'history/prompted',CAST('{"sessionId":"debd0d6ad0c2","seq":4,"runId":"da6b8c4ae07f","content":[{"type":"text","text":"First, café."}]}' AS BLOB));
INSERT INTO "events" VALUES(1,5,'turn/started',CAST('{"sessionId":"debd0d6ad0c2","seq":5,"runId":"da6b8c4ae07f","index":0}' AS BLOB));
INSERT INTO "events" VALUES(1,13,'message/update',CAST('{"sessionId":"debd0d6ad0c2","seq":13,"runId":"da6b8c4ae07f","index":0,"kind":"text","delta":"Dropped."}' AS BLOB));
INSERT INTO "events" VALUES(1,14,'message/replaced',CAST('{"sessionId":"debd0d6ad0c2","seq":14,"runId":"da6b8c4ae07f","index":0,"kind":"text","text":""}' AS BLOB));
INSERT INTO "events" VALUES(1,15,'session/notice',CAST('{"sessionId":"debd0d6ad0c2","seq":15,"runId":"da6b8c4ae07f","level":"warning","message":"openai: the reply broke off: the server closed the connection. Attempt 2 of 5 in 0.0 s."}' AS BLOB));
INSERT INTO "events" VALUES(1,18,'message/update',CAST('{"sessionId":"debd0d6ad0c2","seq":18,"runId":"da6b8c4ae07f","index":0,"kind":"reasoning","delta":"Hm."}' AS BLOB));
INSERT INTO "events" VALUES(1,24,'message/update',CAST('{"sessionId":"debd0d6ad0c2","seq":24,"runId":"da6b8c4ae07f","index":0,"kind":"text","delta":"On it."}' AS BLOB));
INSERT INTO "events" VALUES(1,25,'history/replied',CAST('{"sessionId":"debd0d6ad0c2","seq":25,"runId":"da6b8c4ae07f","calls":[{"id":"URxZsu4XI","name":"edit","arguments":{"path":"a.txt","old":"alpha","new":"omega"},"error":null},{"id":"jteYc5T50","name":"bash","arguments":{"command":"echo hi"},"error":null},{"id":"vC4eOj6Ne","name":"task","arguments":{"prompt":"Look."},"error":null}],"native":{"chat":{"reasoning_content":"Hm."}},"usage":{"inputTokens":1019,"outputTokens":12,"cachedTokens":0,"costUsd":null}}' AS BLOB));
INSERT INTO "events" VALUES(1,26,'tool/started',CAST('{"sessionId":"debd0d6ad0c2","seq":26,"runId":"da6b8c4ae07f","callId":"URxZsu4XI","name":"edit","arguments":{"path":"a.txt","old":"alpha","new":"omega"},"origin":"model","title":"Edit a.txt"}' AS BLOB));
INSERT INTO "events" VALUES(1,27,'files/kept',CAST('{"sessionId":"debd0d6ad0c2","seq":27,"runId":"da6b8c4ae07f","path":"a.txt","before":"b6a98d9ce9a2d9149288fa3df42d377c3e42737afdcdaf714e33c0a100b51060","after":"3eeb0cea8bf176427633a47a62ee8c813844d574d48554a0d715e12dcbbaeda6","mixed":false}' AS BLOB));
INSERT INTO "events" VALUES(1,28,'tool/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":28,"runId":"da6b8c4ae07f","callId":"URxZsu4XI","name":"edit","result":{"content":[{"type":"text","text":"Edited a.txt at line 1."}],"isError":false}}' AS BLOB));
INSERT INTO "events" VALUES(1,29,'tool/started',CAST('{"sessionId":"debd0d6ad0c2","seq":29,"runId":"da6b8c4ae07f","callId":"jteYc5T50","name":"bash","arguments":{"command":"echo hi"},"origin":"model","title":"Run echo hi"}' AS BLOB));
INSERT INTO "events" VALUES(1,30,'permission/requested',CAST('{"sessionId":"debd0d6ad0c2","seq":30,"runId":"da6b8c4ae07f","permissionId":"f77b6b3de196","callId":"jteYc5T50","title":"Run echo hi","tool":"bash","arguments":{"command":"echo hi"},"rule":"bash(echo hi)"}' AS BLOB));
INSERT INTO "events" VALUES(1,31,'permission/resolved',CAST('{"sessionId":"debd0d6ad0c2","seq":31,"runId":"da6b8c4ae07f","permissionId":"f77b6b3de196","decision":"allow-always"}' AS BLOB));
INSERT INTO "events" VALUES(1,34,'tool/output',CAST('{"sessionId":"debd0d6ad0c2","seq":34,"runId":"da6b8c4ae07f","callId":"jteYc5T50","delta":"hi\n"}' AS BLOB));
INSERT INTO "events" VALUES(1,35,'tool/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":35,"runId":"da6b8c4ae07f","callId":"jteYc5T50","name":"bash","result":{"content":[{"type":"text","text":"hi\n"}],"structuredContent":{"exitCode":0},"isError":false}}' AS BLOB));
INSERT INTO "events" VALUES(1,36,'tool/started',CAST('{"sessionId":"debd0d6ad0c2","seq":36,"runId":"da6b8c4ae07f","callId":"vC4eOj6Ne","name":"task","arguments":{"prompt":"Look."},"origin":"model","title":"task Look."}' AS BLOB));
INSERT INTO "events" VALUES(2,1,'run/started',CAST('{"sessionId":"b6d901190aef","seq":1,"runId":"4d692e926b33","prompt":"Look."}' AS BLOB));
INSERT INTO "events" VALUES(2,2,'history/primed',CAST('{"sessionId":"b6d901190aef","seq":2,"runId":"4d692e926b33","fingerprint":"74bd176bd65b41b1","tokens":847}' AS BLOB));
INSERT INTO "events" VALUES(2,3,'run/earlyHint',CAST('{"sessionId":"b6d901190aef","seq":3,"runId":"4d692e926b33","hint":{"version":1,"stage":"explore","continue":true,"reason":"looks-viable","confidence":"low","estimate":{"inputTokens":849,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(2,4,'history/prompted',CAST('{"sessionId":"b6d901190aef","seq":4,"runId":"4d692e926b33","content":[{"type":"text","text":"Look."}]}' AS BLOB));
INSERT INTO "events" VALUES(2,5,'turn/started',CAST('{"sessionId":"b6d901190aef","seq":5,"runId":"4d692e926b33","index":0}' AS BLOB));
INSERT INTO "events" VALUES(2,10,'message/update',CAST('{"sessionId":"b6d901190aef","seq":10,"runId":"4d692e926b33","index":0,"kind":"text","delta":"Seen."}' AS BLOB));
INSERT INTO "events" VALUES(2,11,'turn/ended',CAST('{"sessionId":"b6d901190aef","seq":11,"runId":"4d692e926b33","index":0,"message":"Seen.","model":"openai/test","usage":{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null},"context":{"used":110,"window":null}}' AS BLOB));
INSERT INTO "events" VALUES(2,12,'run/ended',CAST('{"sessionId":"b6d901190aef","seq":12,"runId":"4d692e926b33","outcome":{"status":"success","reply":"Seen.","verified":false,"changedFiles":[],"denied":[],"turns":1,"usage":{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(1,37,'tool/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":37,"runId":"da6b8c4ae07f","callId":"vC4eOj6Ne","name":"task","result":{"content":[{"type":"text","text":"Seen."}],"structuredContent":{"sessionId":"b6d901190aef","status":"success"},"isError":false}}' AS BLOB));
INSERT INTO "events" VALUES(1,38,'turn/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":38,"runId":"da6b8c4ae07f","index":0,"message":"On it.","model":"openai/test","usage":{"inputTokens":1019,"outputTokens":12,"cachedTokens":0,"costUsd":null},"context":{"used":120,"window":null}}' AS BLOB));
INSERT INTO "events" VALUES(1,39,'run/steered',CAST('{"sessionId":"debd0d6ad0c2","seq":39,"runId":"da6b8c4ae07f","prompt":"Be brief."}' AS BLOB));
INSERT INTO "events" VALUES(1,40,'history/prompted',CAST('{"sessionId":"debd0d6ad0c2","seq":40,"runId":"da6b8c4ae07f","content":[{"type":"text","text":"Be brief."}]}' AS BLOB));
INSERT INTO "events" VALUES(1,41,'turn/started',CAST('{"sessionId":"debd0d6ad0c2","seq":41,"runId":"da6b8c4ae07f","index":1}' AS BLOB));
INSERT INTO "events" VALUES(1,46,'message/update',CAST('{"sessionId":"debd0d6ad0c2","seq":46,"runId":"da6b8c4ae07f","index":1,"kind":"text","delta":"Done."}' AS BLOB));
INSERT INTO "events" VALUES(1,47,'turn/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":47,"runId":"da6b8c4ae07f","index":1,"message":"Done.","model":"openai/test","usage":{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null},"context":{"used":110,"window":null}}' AS BLOB));
INSERT INTO "events" VALUES(1,48,'run/earlyHint',CAST('{"sessionId":"debd0d6ad0c2","seq":48,"runId":"da6b8c4ae07f","hint":{"version":1,"stage":"synthesize","continue":true,"reason":"candidate-ready-for-verify","confidence":"high","candidate":{"files":["a.txt"],"additions":1,"deletions":1}}}' AS BLOB));
INSERT INTO "events" VALUES(1,49,'run/earlyHint',CAST('{"sessionId":"debd0d6ad0c2","seq":49,"runId":"da6b8c4ae07f","hint":{"version":1,"stage":"cascade","continue":true,"reason":"candidate-ready-for-verify","confidence":"high","candidate":{"files":["a.txt"],"additions":1,"deletions":1}}}' AS BLOB));
INSERT INTO "events" VALUES(1,50,'tool/started',CAST('{"sessionId":"debd0d6ad0c2","seq":50,"runId":"da6b8c4ae07f","callId":"54ab065a1e9d","name":"bash","arguments":{"command":"true","timeout":3600},"origin":"verify","title":"Run true"}' AS BLOB));
INSERT INTO "events" VALUES(1,51,'tool/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":51,"runId":"da6b8c4ae07f","callId":"54ab065a1e9d","name":"bash","result":{"content":[{"type":"text","text":"[No output]"}],"structuredContent":{"exitCode":0},"isError":false}}' AS BLOB));
INSERT INTO "events" VALUES(1,52,'run/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":52,"runId":"da6b8c4ae07f","outcome":{"status":"success","reply":"Done.","verified":true,"changedFiles":["a.txt"],"denied":[],"turns":2,"usage":{"inputTokens":1219,"outputTokens":32,"cachedTokens":0,"costUsd":null},"candidate":{"files":["a.txt"],"additions":1,"deletions":1}}}' AS BLOB));
INSERT INTO "events" VALUES(3,1,'run/started',CAST('{"sessionId":"6b956e87ca21","seq":1,"runId":"da6b8c4ae07f","prompt":"First, café."}' AS BLOB));
INSERT INTO "events" VALUES(3,2,'history/primed',CAST('{"sessionId":"6b956e87ca21","seq":2,"runId":"da6b8c4ae07f","fingerprint":"739c30050019eecc","tokens":915}' AS BLOB));
INSERT INTO "events" VALUES(3,3,'run/earlyHint',CAST('{"sessionId":"6b956e87ca21","seq":3,"runId":"da6b8c4ae07f","hint":{"version":1,"stage":"explore","continue":true,"reason":"looks-viable","confidence":"low","estimate":{"inputTokens":919,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(3,4,'history/prompted',CAST('{"sessionId":"6b956e87ca21","seq":4,"runId":"da6b8c4ae07f","content":[{"type":"text","text":"First, café."}]}' AS BLOB));
INSERT INTO "events" VALUES(3,5,'turn/started',CAST('{"sessionId":"6b956e87ca21","seq":5,"runId":"da6b8c4ae07f","index":0}' AS BLOB));
INSERT INTO "events" VALUES(3,13,'message/update',CAST('{"sessionId":"6b956e87ca21","seq":13,"runId":"da6b8c4ae07f","index":0,"kind":"text","delta":"Dropped."}' AS BLOB));
INSERT INTO "events" VALUES(3,14,'message/replaced',CAST('{"sessionId":"6b956e87ca21","seq":14,"runId":"da6b8c4ae07f","index":0,"kind":"text","text":""}' AS BLOB));
INSERT INTO "events" VALUES(3,15,'session/notice',CAST('{"sessionId":"6b956e87ca21","seq":15,"runId":"da6b8c4ae07f","level":"warning","message":"openai: the reply broke off: the server closed the connection. Attempt 2 of 5 in 0.0 s."}' AS BLOB));
INSERT INTO "events" VALUES(3,18,'message/update',CAST('{"sessionId":"6b956e87ca21","seq":18,"runId":"da6b8c4ae07f","index":0,"kind":"reasoning","delta":"Hm."}' AS BLOB));
INSERT INTO "events" VALUES(3,24,'message/update',CAST('{"sessionId":"6b956e87ca21","seq":24,"runId":"da6b8c4ae07f","index":0,"kind":"text","delta":"On it."}' AS BLOB));
INSERT INTO "events" VALUES(3,25,'history/replied',CAST('{"sessionId":"6b956e87ca21","seq":25,"runId":"da6b8c4ae07f","calls":[{"id":"URxZsu4XI","name":"edit","arguments":{"path":"a.txt","old":"alpha","new":"omega"},"error":null},{"id":"jteYc5T50","name":"bash","arguments":{"command":"echo hi"},"error":null},{"id":"vC4eOj6Ne","name":"task","arguments":{"prompt":"Look."},"error":null}],"native":{"chat":{"reasoning_content":"Hm."}},"usage":{"inputTokens":1019,"outputTokens":12,"cachedTokens":0,"costUsd":null}}' AS BLOB));
INSERT INTO "events" VALUES(3,26,'tool/started',CAST('{"sessionId":"6b956e87ca21","seq":26,"runId":"da6b8c4ae07f","callId":"URxZsu4XI","name":"edit","arguments":{"path":"a.txt","old":"alpha","new":"omega"},"origin":"model","title":"Edit a.txt"}' AS BLOB));
INSERT INTO "events" VALUES(3,27,'files/kept',CAST('{"sessionId":"6b956e87ca21","seq":27,"runId":"da6b8c4ae07f","path":"a.txt","before":"b6a98d9ce9a2d9149288fa3df42d377c3e42737afdcdaf714e33c0a100b51060","after":"3eeb0cea8bf176427633a47a62ee8c813844d574d48554a0d715e12dcbbaeda6","mixed":false}' AS BLOB));
INSERT INTO "events" VALUES(3,28,'tool/ended',CAST('{"sessionId":"6b956e87ca21","seq":28,"runId":"da6b8c4ae07f","callId":"URxZsu4XI","name":"edit","result":{"content":[{"type":"text","text":"Edited a.txt at line 1."}],"isError":false}}' AS BLOB));
INSERT INTO "events" VALUES(3,29,'tool/started',CAST('{"sessionId":"6b956e87ca21","seq":29,"runId":"da6b8c4ae07f","callId":"jteYc5T50","name":"bash","arguments":{"command":"echo hi"},"origin":"model","title":"Run echo hi"}' AS BLOB));
INSERT INTO "events" VALUES(3,30,'permission/requested',CAST('{"sessionId":"6b956e87ca21","seq":30,"runId":"da6b8c4ae07f","permissionId":"f77b6b3de196","callId":"jteYc5T50","title":"Run echo hi","tool":"bash","arguments":{"command":"echo hi"},"rule":"bash(echo hi)"}' AS BLOB));
INSERT INTO "events" VALUES(3,31,'permission/resolved',CAST('{"sessionId":"6b956e87ca21","seq":31,"runId":"da6b8c4ae07f","permissionId":"f77b6b3de196","decision":"allow-always"}' AS BLOB));
INSERT INTO "events" VALUES(3,34,'tool/output',CAST('{"sessionId":"6b956e87ca21","seq":34,"runId":"da6b8c4ae07f","callId":"jteYc5T50","delta":"hi\n"}' AS BLOB));
INSERT INTO "events" VALUES(3,35,'tool/ended',CAST('{"sessionId":"6b956e87ca21","seq":35,"runId":"da6b8c4ae07f","callId":"jteYc5T50","name":"bash","result":{"content":[{"type":"text","text":"hi\n"}],"structuredContent":{"exitCode":0},"isError":false}}' AS BLOB));
INSERT INTO "events" VALUES(3,36,'tool/started',CAST('{"sessionId":"6b956e87ca21","seq":36,"runId":"da6b8c4ae07f","callId":"vC4eOj6Ne","name":"task","arguments":{"prompt":"Look."},"origin":"model","title":"task Look."}' AS BLOB));
INSERT INTO "events" VALUES(3,37,'tool/ended',CAST('{"sessionId":"6b956e87ca21","seq":37,"runId":"da6b8c4ae07f","callId":"vC4eOj6Ne","name":"task","result":{"content":[{"type":"text","text":"Seen."}],"structuredContent":{"sessionId":"b6d901190aef","status":"success"},"isError":false}}' AS BLOB));
INSERT INTO "events" VALUES(3,38,'turn/ended',CAST('{"sessionId":"6b956e87ca21","seq":38,"runId":"da6b8c4ae07f","index":0,"message":"On it.","model":"openai/test","usage":{"inputTokens":1019,"outputTokens":12,"cachedTokens":0,"costUsd":null},"context":{"used":120,"window":null}}' AS BLOB));
INSERT INTO "events" VALUES(3,39,'run/steered',CAST('{"sessionId":"6b956e87ca21","seq":39,"runId":"da6b8c4ae07f","prompt":"Be brief."}' AS BLOB));
INSERT INTO "events" VALUES(3,40,'history/prompted',CAST('{"sessionId":"6b956e87ca21","seq":40,"runId":"da6b8c4ae07f","content":[{"type":"text","text":"Be brief."}]}' AS BLOB));
INSERT INTO "events" VALUES(3,41,'turn/started',CAST('{"sessionId":"6b956e87ca21","seq":41,"runId":"da6b8c4ae07f","index":1}' AS BLOB));
INSERT INTO "events" VALUES(3,46,'message/update',CAST('{"sessionId":"6b956e87ca21","seq":46,"runId":"da6b8c4ae07f","index":1,"kind":"text","delta":"Done."}' AS BLOB));
INSERT INTO "events" VALUES(3,47,'turn/ended',CAST('{"sessionId":"6b956e87ca21","seq":47,"runId":"da6b8c4ae07f","index":1,"message":"Done.","model":"openai/test","usage":{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null},"context":{"used":110,"window":null}}' AS BLOB));
INSERT INTO "events" VALUES(3,48,'run/earlyHint',CAST('{"sessionId":"6b956e87ca21","seq":48,"runId":"da6b8c4ae07f","hint":{"version":1,"stage":"synthesize","continue":true,"reason":"candidate-ready-for-verify","confidence":"high","candidate":{"files":["a.txt"],"additions":1,"deletions":1}}}' AS BLOB));
INSERT INTO "events" VALUES(3,49,'run/earlyHint',CAST('{"sessionId":"6b956e87ca21","seq":49,"runId":"da6b8c4ae07f","hint":{"version":1,"stage":"cascade","continue":true,"reason":"candidate-ready-for-verify","confidence":"high","candidate":{"files":["a.txt"],"additions":1,"deletions":1}}}' AS BLOB));
INSERT INTO "events" VALUES(3,50,'tool/started',CAST('{"sessionId":"6b956e87ca21","seq":50,"runId":"da6b8c4ae07f","callId":"54ab065a1e9d","name":"bash","arguments":{"command":"true","timeout":3600},"origin":"verify","title":"Run true"}' AS BLOB));
INSERT INTO "events" VALUES(3,51,'tool/ended',CAST('{"sessionId":"6b956e87ca21","seq":51,"runId":"da6b8c4ae07f","callId":"54ab065a1e9d","name":"bash","result":{"content":[{"type":"text","text":"[No output]"}],"structuredContent":{"exitCode":0},"isError":false}}' AS BLOB));
INSERT INTO "events" VALUES(3,52,'run/ended',CAST('{"sessionId":"6b956e87ca21","seq":52,"runId":"da6b8c4ae07f","outcome":{"status":"success","reply":"Done.","verified":true,"changedFiles":["a.txt"],"denied":[],"turns":2,"usage":{"inputTokens":1219,"outputTokens":32,"cachedTokens":0,"costUsd":null},"candidate":{"files":["a.txt"],"additions":1,"deletions":1}}}' AS BLOB));
INSERT INTO "events" VALUES(3,65589,'session/changed',CAST('{"sessionId":"6b956e87ca21","seq":65589,"mode":"restrictive","title":"fork"}' AS BLOB));
INSERT INTO "events" VALUES(1,53,'history/primed',CAST('{"sessionId":"debd0d6ad0c2","seq":53,"fingerprint":"74bd176bd65b41b1","tokens":847}' AS BLOB));
INSERT INTO "events" VALUES(1,54,'session/notice',CAST('{"sessionId":"debd0d6ad0c2","seq":54,"level":"info","message":"Compacting the context."}' AS BLOB));
INSERT INTO "events" VALUES(1,55,'history/compacted',CAST('{"sessionId":"debd0d6ad0c2","seq":55,"summary":"Summary of the conversation so far:\n\nSUMMARY\n\nThe user''s latest request, in their own words:\n\nFirst, café.","kept":2}' AS BLOB));
INSERT INTO "events" VALUES(1,56,'session/notice',CAST('{"sessionId":"debd0d6ad0c2","seq":56,"level":"info","message":"Compacted the context from about 110 tokens to 883."}' AS BLOB));
INSERT INTO "events" VALUES(1,57,'run/started',CAST('{"sessionId":"debd0d6ad0c2","seq":57,"runId":"db751577c665","prompt":[{"type":"text","text":"Second."}]}' AS BLOB));
INSERT INTO "events" VALUES(1,58,'history/primed',CAST('{"sessionId":"debd0d6ad0c2","seq":58,"runId":"db751577c665","fingerprint":"739c30050019eecc","tokens":915}' AS BLOB));
INSERT INTO "events" VALUES(1,59,'run/earlyHint',CAST('{"sessionId":"debd0d6ad0c2","seq":59,"runId":"db751577c665","hint":{"version":1,"stage":"explore","continue":true,"reason":"looks-viable","confidence":"low","estimate":{"inputTokens":953,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(1,60,'history/prompted',CAST('{"sessionId":"debd0d6ad0c2","seq":60,"runId":"db751577c665","content":[{"type":"text","text":"Second."}]}' AS BLOB));
INSERT INTO "events" VALUES(1,61,'turn/started',CAST('{"sessionId":"debd0d6ad0c2","seq":61,"runId":"db751577c665","index":0}' AS BLOB));
INSERT INTO "events" VALUES(1,66,'message/update',CAST('{"sessionId":"debd0d6ad0c2","seq":66,"runId":"db751577c665","index":0,"kind":"text","delta":"Kept."}' AS BLOB));
INSERT INTO "events" VALUES(1,67,'turn/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":67,"runId":"db751577c665","index":0,"message":"Kept.","model":"openai/test","usage":{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null},"context":{"used":110,"window":null}}' AS BLOB));
INSERT INTO "events" VALUES(1,68,'run/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":68,"runId":"db751577c665","outcome":{"status":"success","reply":"Kept.","verified":false,"changedFiles":[],"denied":[],"turns":1,"usage":{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(1,69,'run/started',CAST('{"sessionId":"debd0d6ad0c2","seq":69,"runId":"ecd114af8f7b","prompt":"Third."}' AS BLOB));
INSERT INTO "events" VALUES(1,70,'run/earlyHint',CAST('{"sessionId":"debd0d6ad0c2","seq":70,"runId":"ecd114af8f7b","hint":{"version":1,"stage":"explore","continue":true,"reason":"looks-viable","confidence":"low","estimate":{"inputTokens":112,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(1,71,'history/prompted',CAST('{"sessionId":"debd0d6ad0c2","seq":71,"runId":"ecd114af8f7b","content":[{"type":"text","text":"Third."}]}' AS BLOB));
INSERT INTO "events" VALUES(1,72,'turn/started',CAST('{"sessionId":"debd0d6ad0c2","seq":72,"runId":"ecd114af8f7b","index":0}' AS BLOB));
INSERT INTO "events" VALUES(1,79,'message/update',CAST('{"sessionId":"debd0d6ad0c2","seq":79,"runId":"ecd114af8f7b","index":0,"kind":"text","delta":"Undone."}' AS BLOB));
INSERT INTO "events" VALUES(1,80,'turn/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":80,"runId":"ecd114af8f7b","index":0,"message":"Undone.","model":"openai/test","usage":{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null},"context":{"used":110,"window":null}}' AS BLOB));
INSERT INTO "events" VALUES(1,81,'run/ended',CAST('{"sessionId":"debd0d6ad0c2","seq":81,"runId":"ecd114af8f7b","outcome":{"status":"success","reply":"Undone.","verified":false,"changedFiles":[],"denied":[],"turns":1,"usage":{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(1,82,'session/rewound',CAST('{"sessionId":"debd0d6ad0c2","seq":82,"runId":"ecd114af8f7b","restored":[]}' AS BLOB));
INSERT INTO "events" VALUES(1,83,'session/changed',CAST('{"sessionId":"debd0d6ad0c2","seq":83,"title":"main"}' AS BLOB));
INSERT INTO "events" VALUES(1,84,'run/started',CAST('{"sessionId":"debd0d6ad0c2","seq":84,"runId":"c2bacf395067","prompt":"Fourth."}' AS BLOB));
INSERT INTO "events" VALUES(1,85,'run/earlyHint',CAST('{"sessionId":"debd0d6ad0c2","seq":85,"runId":"c2bacf395067","hint":{"version":1,"stage":"explore","continue":true,"reason":"looks-viable","confidence":"low","estimate":{"inputTokens":112,"costUsd":null}}}' AS BLOB));
INSERT INTO "events" VALUES(1,86,'history/prompted',CAST('{"sessionId":"debd0d6ad0c2","seq":86,"runId":"c2bacf395067","content":[{"type":"text","text":"Fourth."}]}' AS BLOB));
INSERT INTO "events" VALUES(1,87,'turn/started',CAST('{"sessionId":"debd0d6ad0c2","seq":87,"runId":"c2bacf395067","index":0}' AS BLOB));
INSERT INTO "events" VALUES(1,94,'message/update',CAST('{"sessionId":"debd0d6ad0c2","seq":94,"runId":"c2bacf395067","index":0,"kind":"text","delta":"Cut off"}' AS BLOB));
CREATE TABLE plugin_state (
        workspace TEXT NOT NULL,
        plugin TEXT NOT NULL,
        key TEXT NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (workspace, plugin, key)
    );
INSERT INTO "plugin_state" VALUES('/workspace','memory','prompts',CAST('{"last":"café"}' AS BLOB));
CREATE TABLE runs (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        id TEXT NOT NULL,
        caller_key TEXT,
        queued_prompt TEXT,  -- until run/started holds it
        first_seq INTEGER,
        last_seq INTEGER,
        rewound_at INTEGER,
        UNIQUE (session, id)
    );
INSERT INTO "runs" VALUES(1,'da6b8c4ae07f','once',NULL,1,52,NULL);
INSERT INTO "runs" VALUES(2,'4d692e926b33',NULL,NULL,1,12,NULL);
INSERT INTO "runs" VALUES(3,'da6b8c4ae07f',NULL,NULL,1,52,NULL);
INSERT INTO "runs" VALUES(1,'db751577c665',NULL,NULL,57,68,NULL);
INSERT INTO "runs" VALUES(1,'ecd114af8f7b',NULL,NULL,69,81,82);
INSERT INTO "runs" VALUES(1,'c2bacf395067',NULL,NULL,84,NULL,NULL);
INSERT INTO "runs" VALUES(1,'3fd8bd26ec10',NULL,'"Queued."',NULL,NULL,NULL);
CREATE TABLE sessions (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        parent INTEGER REFERENCES sessions ON DELETE CASCADE,  -- a task's; its own, if scrap
        cwd TEXT NOT NULL,
        title TEXT NOT NULL,
        choices TEXT NOT NULL,
        granted TEXT NOT NULL,
        usage TEXT NOT NULL,
        updated_at TEXT NOT NULL,
        busy_after INTEGER  -- the seq after which something may be unfinished
    );
INSERT INTO "sessions" VALUES(1,'debd0d6ad0c2',NULL,'/workspace','main','{"rules":{"allow":[],"ask":[],"deny":["read(.env)"]},"plugins":[]}','["bash(echo hi)"]','{"inputTokens":1519,"outputTokens":62,"cachedTokens":0,"costUsd":null}','2027-01-02T14:48:16.701993Z',83);
INSERT INTO "sessions" VALUES(2,'b6d901190aef',1,'/workspace','task Look.','{"rules":{"allow":[],"ask":[],"deny":["read(.env)"]},"plugins":[]}','[]','{"inputTokens":100,"outputTokens":10,"cachedTokens":0,"costUsd":null}','2027-01-02T14:48:16.633604Z',NULL);
INSERT INTO "sessions" VALUES(3,'6b956e87ca21',NULL,'/workspace','fork','{"mode":"restrictive","rules":{"allow":[],"ask":[],"deny":["read(.env)"]},"plugins":[]}','[]','{"inputTokens":0,"outputTokens":0,"cachedTokens":0,"costUsd":null}','2027-01-02T14:48:16.664619Z',NULL);
CREATE INDEX sessions_by_parent ON sessions (parent, updated_at);
CREATE INDEX busy_sessions ON sessions (key) WHERE busy_after IS NOT NULL;
CREATE INDEX runs_in_order ON runs (session, first_seq);
CREATE INDEX runs_by_key ON runs (session, caller_key) WHERE caller_key IS NOT NULL;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('sessions',3);
COMMIT;
